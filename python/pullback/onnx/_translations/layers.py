"""Products, convolutions and normalisation."""

from ..._dtypes import float32
from ...export._sizes import Size
from .._builder import Builder, UntranslatableError, Wire
from .table import translates


@translates("_matmul")
def _matmul(graph: Builder, a: Wire, b: Wire) -> Wire:
    return a.widened().apply("MatMul", b.widened())


@translates("_linear")
def _linear(graph: Builder, x: Wire, weight: Wire, bias: Wire | None, transposed: bool) -> Wire:
    if len(x.shape) == 2 and bias is not None:
        return x.widened().apply("Gemm", weight.widened(), bias.widened(), transB=int(transposed))
    product = _matmul(graph, x, graph.transposed(weight) if transposed else weight)
    result = product if bias is None else product + bias.widened()
    if transposed:
        graph.notes["linear", result.name] = x, weight, bias
    return result


@translates("_convolution", "_biased_convolution")
def _convolution(
    graph: Builder,
    x: Wire,
    weight: Wire,
    shape: list[Size],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
    bias: Wire | None = None,
) -> Wire:
    after = []
    for i, front in enumerate(padding):
        count = (x.shape[2 + i] + 2 * front - (weight.shape[2 + i] - 1) * dilation[i] - 1) // stride[i] + 1
        # With padding="same", a kernel that spans an even number of positions has one more at the end.
        after.append(front + graph.example_of(shape[2 + i] - count))
    settings = {"strides": stride, "pads": padding + after, "dilations": dilation, "group": groups}
    return graph.node("Conv", [x, weight, bias], x.dtype, **settings)


@translates("_convolution_input")
def _transposed_convolution(
    graph: Builder,
    x: Wire,
    weight: Wire,
    shape: list[Size],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
) -> Wire:
    after, extra = [], []
    for i, front in enumerate(padding):
        reach = (x.shape[2 + i] - 1) * stride[i] + (weight.shape[2 + i] - 1) * dilation[i] + 1
        if (beyond := graph.fixed_value(shape[2 + i] + 2 * front - reach)) is None:
            raise UntranslatableError("has an output padding that depends on a dynamic size")
        after.append(max(front - beyond, 0))
        extra.append(max(beyond - front, 0))
    settings = {"strides": stride, "pads": padding + after, "dilations": dilation, "group": groups}
    result = x.apply("ConvTranspose", weight, **settings)
    return result.apply("Pad", graph.sizes([0] * (len(shape) + 2) + extra)) if any(extra) else result


@translates("_softmax")
def _softmax(graph: Builder, x: Wire, log: bool) -> Wire:
    return x.widened().apply("LogSoftmax" if log else "Softmax", axis=len(x.shape) - 1)


@translates("_layer_norm")
def _layer_norm(graph: Builder, x: Wire, weight: Wire | None, bias: Wire | None, eps: float) -> Wire:
    # The operator keeps its epsilon and its statistics in float32.
    if graph.opset >= 17 and x.dtype == float32 and x.shape[-1] != 0:
        scale = graph.constant(1, x.dtype).expand(x.shape[-1:]) if weight is None else weight
        return graph.node("LayerNormalization", [x, scale, bias], x.dtype, axis=-1, epsilon=eps)
    centred = x - x.reduce("ReduceMean", [-1], keepdim=True)
    result = centred / ((centred * centred).reduce("ReduceMean", [-1], keepdim=True) + eps).apply("Sqrt")
    result = result if weight is None else result * weight
    return result if bias is None else result + bias

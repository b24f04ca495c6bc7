"""Pooling. The primitives take [..., height, width, inner], where `inner` is 1 unless the channels come last."""

import math
from collections.abc import Sequence

from ..._dtypes import float32, float64, int64
from ...export._sizes import Size
from .._builder import Builder, UntranslatableError, Wire
from .table import translates


def _as_images(planes: Wire) -> Wire:
    """[batch, channels, height, width], as ONNX pools them."""
    *leading, height, width, inner = planes.shape
    if inner == 1:
        return planes.reshape([math.prod(leading[:-1]), math.prod(leading[-1:]), height, width])
    return planes.reshape([math.prod(leading), height, width, inner]).permute([0, 3, 1, 2])


def _as_planes(images: Wire, shape: Sequence[Size]) -> Wire:
    return (images if shape[-1] == 1 else images.permute([0, 2, 3, 1])).reshape(shape)


def _rounds_down(planes: Wire, counts: list[Size], spans: list[int], stride: list[int], padding: list[int]) -> bool:
    """Whether every window lies within the padded input, as it does without `ceil_mode`."""
    within = [(planes.shape[i - 3] + 2 * padding[i] - spans[i]) // stride[i] + 1 for i in range(2)]
    return all(planes.graph.fixed_value(a - b) == 0 for a, b in zip(counts, within, strict=True))


@translates("_max_pool_indices")
def _max_pool_indices(
    graph: Builder,
    planes: Wire,
    counts: list[Size],
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
) -> Wire:
    *leading, height, width, inner = planes.shape
    images = _as_images(planes).to(planes.dtype if planes.dtype.is_floating_point else float64).widened()
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    rounds_up = not _rounds_down(planes, counts, spans, stride, padding)
    settings = {"kernel_shape": kernel, "strides": stride, "pads": padding * 2, "dilations": dilation}

    def pooled(result_count: int) -> Wire:
        dtypes = [images.dtype, int64][:result_count]
        result = graph.node_with_results("MaxPool", [images], dtypes, ceil_mode=int(rounds_up), **settings)[-1]
        # Older runtimes keep a last window that starts in the padding.
        result = result.slice(2, 0, counts[0]).slice(3, 0, counts[1]) if rounds_up else result
        return result.with_shape([*images.shape[:2], *counts])

    indices = _as_planes(pooled(2).apply("Mod", graph.size(height * width)), graph.result.shape)
    # The maxima are then fetched by `gather`. If nothing else needs the indices, a plain MaxPool is all that remains.
    gathered = planes.unreshaped.name, graph.examples_of([*leading, height * width, inner]), len(leading)
    graph.notes["maxima", *gathered, indices.unreshaped.name] = _as_planes(pooled(1), graph.result.shape)
    return indices


def _window_matrix(begins: Wire, ends: Wire, size: Size) -> Wire:
    """[windows, size], true where a position lies in a window."""
    places = begins.graph.arange(size)
    return ~(places < begins) & (places < ends)


@translates("_avg_pool")
def _avg_pool(
    graph: Builder,
    planes: Wire,
    counts: list[Size],
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    counts_padding: bool,
    divisor: int,
    transposed: bool,
) -> Wire:
    if transposed or not planes.dtype.is_floating_point:
        raise UntranslatableError("is translated only for floats, and not in a backward pass")
    images, sizes = _as_images(planes), planes.shape[-3:-1]
    if not kernel and all(
        isinstance(size, int) and isinstance(count, int) and count > 0 and size % count == 0
        for size, count in zip(sizes, counts, strict=True)
    ):
        kernel = stride = [
            graph.example_of(size) // graph.example_of(count) for size, count in zip(sizes, counts, strict=True)
        ]
        padding = [0, 0]
    if kernel and not divisor and planes.dtype == float32 and _rounds_down(planes, counts, kernel, stride, padding):
        settings = {"kernel_shape": kernel, "strides": stride, "pads": padding * 2}
        averages = images.apply("AveragePool", count_include_pad=int(counts_padding), **settings)
        return _as_planes(averages.with_shape([*images.shape[:2], *counts]), graph.result.shape)

    # Uneven windows are products with a matrix for each axis.
    shares = []
    for i, (size, count) in enumerate(zip(map(graph.size, sizes), map(graph.size, counts), strict=True)):
        numbers = graph.arange(counts[i]).reshape([counts[i], 1])
        if kernel:
            begins = numbers * stride[i] - padding[i]
            ends = (begins + kernel[i]).apply("Min", size + padding[i])
        else:
            begins, ends = numbers * size / count, ((numbers + 1) * size + count - 1) / count
        members = _window_matrix(begins, ends, sizes[i]).to(planes.dtype)
        totals = (ends - begins).to(planes.dtype) if counts_padding else members.reduce("ReduceSum", [1], keepdim=True)
        shares.append(members if divisor else members / totals)
    averages = shares[0].apply("MatMul", images).apply("MatMul", shares[1].permute([1, 0]))
    return _as_planes(averages / divisor if divisor else averages, graph.result.shape)

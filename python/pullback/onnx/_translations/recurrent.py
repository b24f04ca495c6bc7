"""Recurrent layers."""

from typing import Any

from ..._dtypes import float32
from ...export._listing import Call
from .._builder import Builder, Wire
from .shapes import flip
from .table import translates

# For each kind of cell: ONNX's op, the order in which it wants Pullback's gates, and its attributes.
_CELLS: list[tuple[str, list[int], dict[str, Any]]] = [
    ("RNN", [0], {}),
    ("RNN", [0], {"activations": ["Relu"]}),
    ("LSTM", [0, 3, 1, 2], {}),
    ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
]
_LSTM = 2


def _has_counterpart(call: Call) -> bool:
    given = call.arguments
    return given["projection"] is None and not given["batch_sizes"] and given["sums"].dtype is float32


@translates("_lstm_sweep")
@translates("_recurrent_sweep", only=_has_counterpart)
def _sweep(
    graph: Builder,
    sums: Wire,
    hidden: Wire,
    cell: Wire | None,
    weight: Wire,
    hidden_bias: Wire | None = None,
    _projection: None = None,
    kind: int = _LSTM,
    backwards: bool = False,
    _batch_sizes: Any = (),
) -> list[Wire]:
    """The primitives take the input's share of the gates, whereas ONNX computes that from the input itself."""
    op, order, attributes = _CELLS[kind]
    batch, width = hidden.shape[0], graph.example_of(hidden.shape[1])
    wide = len(order) * width

    def reordered(gates: Wire | None, *columns: Any) -> Wire:
        if gates is None:
            return graph.constant(0, sums.dtype).expand([1, wide])
        ordered = gates.reshape([len(order), width, *columns]).apply("Gather", graph.sizes(order))
        return ordered.reshape([1, wide, *columns])

    source = graph.notes.get(("flipped", sums.name), sums)
    if linear := graph.notes.get(("linear", source.name)):
        x, input_weight, bias = linear
    else:
        places = graph.arange(wide)
        x, input_weight, bias = source, places.equals(places.reshape([wide, 1])).to(sums.dtype), None
    states = [hidden] if cell is None else [hidden, cell]
    inputs = [
        x if source is sums else flip(graph, x, [0]),
        reordered(input_weight, x.shape[-1]),
        reordered(weight, width),
        (bias or hidden_bias) and reordered(bias).apply("Concat", reordered(hidden_bias), axis=1),
        None,
        *(state.reshape([1, batch, width]) for state in states),
    ]
    direction = "reverse" if backwards else "forward"
    outputs, _, *last_cell = graph.node_with_results(
        op, inputs, [sums.dtype] * (1 + len(states)), hidden_size=width, direction=direction, **attributes
    )
    return [outputs.reshape([sums.shape[0], batch, width]), *(each.reshape([batch, width]) for each in last_cell)]

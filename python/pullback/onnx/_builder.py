"""Builds an ONNX graph node by node. A `Wire` is a value in it, with the operators that translations use."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx

from .. import _dtypes
from .._dtypes import bfloat16, float16, float32, float64, int32, int64, uint8, uint64
from .._functions.creation import tensor
from .._tensor import Tensor
from ..export._listing import Value
from ..export._sizes import Expression, Size, Symbol, evaluate

_ONNX_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}
_SIZE_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_PREDICATES = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"}


class UntranslatableError(Exception):
    """A translation does not cover its arguments. The message continues the name of the op."""


def _onnx_name(dtype: _dtypes.dtype) -> str:
    name = str(dtype).rpartition(".")[2]
    return _ONNX_NAMES.get(name, name.upper())


def element_type(dtype: _dtypes.dtype) -> int:
    return getattr(onnx.TensorProto, _onnx_name(dtype))


def bytes_of(source: Tensor) -> memoryview:
    return memoryview(source.detach().contiguous().view(-1).view(uint8).numpy())


@dataclass(frozen=True, eq=False)
class Wire:
    """A Python number that is combined with a wire takes its dtype. `shape` is known for the operands of a call."""

    graph: "Builder"
    name: str
    dtype: _dtypes.dtype
    known_shape: tuple[Size, ...] | None = None
    number: Any = None
    """Its value, if it is a constant without axes."""
    reshape_of: "Wire | None" = None

    @property
    def shape(self) -> tuple[Size, ...]:
        assert self.known_shape is not None
        return self.known_shape

    @property
    def unreshaped(self) -> "Wire":
        return self.reshape_of or self

    def with_shape(self, shape: Iterable[Size]) -> "Wire":
        return replace(self, known_shape=tuple(shape))

    def apply(self, op: str, *others: Any, **attributes: Any) -> "Wire":
        """A node that takes this wire first, and whose result has its dtype unless the op is a comparison."""
        inputs = [self, *(each if isinstance(each, Wire) else self.graph.constant(each, self.dtype) for each in others)]
        return self.graph.node(op, inputs, _dtypes.bool if op in _PREDICATES else self.dtype, **attributes)

    def to(self, dtype: _dtypes.dtype) -> "Wire":
        if dtype == self.dtype:
            return self
        if self.number is not None:
            return self.graph.constant(self.number, dtype)
        return replace(self.graph.node("Cast", [self], dtype, to=element_type(dtype)), known_shape=self.known_shape)

    def widened(self) -> "Wire":
        """In a dtype that runtimes have kernels for. A float16 is kept, because they all emulate that."""
        return self if self.dtype == float16 else self.to(compute_dtype(self.dtype))

    def reshape(self, shape: Sequence[Size]) -> "Wire":
        source, sizes = self.unreshaped, list(shape)
        for candidate in (source, self):
            if candidate.known_shape == tuple(shape):
                return candidate
        varying = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
        if len(varying) == 1 and 0 not in sizes:
            sizes[varying.pop()] = -1
        # By default, a size of 0 stands for the input's size.
        attributes = {"allowzero": 1} if 0 in sizes or (varying and self.graph.opset >= 14) else {}
        result = source.apply("Reshape", self.graph.sizes(sizes), **attributes)
        return replace(result, known_shape=tuple(shape), reshape_of=source)

    def permute(self, order: Sequence[int]) -> "Wire":
        if list(order) == sorted(order):
            return self
        result = self.apply("Transpose", perm=list(order))
        return result if self.known_shape is None else result.with_shape(self.shape[axis] for axis in order)

    def expand(self, shape: Sequence[Size]) -> "Wire":
        if self.known_shape == tuple(shape):
            return self
        source = self.to(float32) if self.dtype == bfloat16 else self
        return source.apply("Expand", self.graph.sizes(shape)).to(self.dtype).with_shape(shape)

    def slice(self, axis: int, start: Size, stop: Size, step: Size = 1) -> "Wire":
        return self.apply("Slice", *(self.graph.sizes([each]) for each in (start, stop, axis, step)))

    def reduce(self, op: str, axes: Sequence[int], keepdim: bool) -> "Wire":
        if not axes:
            return self
        if self.graph.opset >= (13 if op == "ReduceSum" else 18):
            return self.apply(op, self.graph.sizes(axes), keepdims=int(keepdim))
        return self.apply(op, axes=list(axes), keepdims=int(keepdim))

    def where(self, yes: Any, no: Any) -> "Wire":
        """Chooses by this condition. One of the alternatives may be a number."""
        dtype = (yes if isinstance(yes, Wire) else no).dtype
        choices = [each if isinstance(each, Wire) else self.graph.constant(each, dtype) for each in (yes, no)]
        return self.graph.node("Where", [self, *choices], dtype)

    def equals(self, other: Any) -> "Wire":
        return self.apply("Equal", other)

    def __add__(self, other: Any) -> "Wire":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Wire":
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> "Wire":
        return self.graph.constant(other, self.dtype) - self

    def __mul__(self, other: Any) -> "Wire":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Wire":
        """Integers round towards zero."""
        return self.apply("Div", other)

    def __neg__(self) -> "Wire":
        return self.apply("Neg")

    def __lt__(self, other: Any) -> "Wire":
        return self.apply("Less", other)

    def __gt__(self, other: Any) -> "Wire":
        return self.apply("Greater", other)

    def __and__(self, other: "Wire") -> "Wire":
        return self.apply("And", other)

    def __or__(self, other: "Wire") -> "Wire":
        return self.apply("Or", other)

    def __xor__(self, other: "Wire") -> "Wire":
        return self.apply("Xor", other)

    def __invert__(self) -> "Wire":
        return self.apply("Not")


def compute_dtype(dtype: _dtypes.dtype) -> _dtypes.dtype:
    if dtype in (float32, float64, int32, uint64):
        return dtype
    return float32 if dtype.is_floating_point else int64


@functools.cache
def _check_available(op: str, dtype: _dtypes.dtype | None, attributes: frozenset[str], opset: int) -> None:
    """Whether the operator set has the op with these attributes, for a first input of this dtype."""

    def is_in(version: int) -> bool:
        if not onnx.defs.has(op, version):
            return False
        schema = onnx.defs.get_schema(op, version)
        takes_dtype = dtype is None or f"tensor({_onnx_name(dtype).lower()})" in schema.inputs[0].types
        return takes_dtype and schema.attributes.keys() >= attributes

    first = next(filter(is_in, range(opset, onnx.defs.onnx_opset_version() + 1)), None)
    if first != opset:
        raise UntranslatableError(f"needs opset_version={first} or later" if first else f"is not in ONNX for {dtype}")


class Builder:
    """Equal nodes are made once, so a translation need not keep what it may want again."""

    def __init__(self, opset: int, reserved_names: Iterable[str], folds_weights: bool) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, Tensor] = {}
        self.symbols: dict[Symbol, Wire] = {}
        """The value of each dynamic size, as a vector of one element."""
        self.notes: dict[tuple[Any, ...], Any] = {}
        """What a translation leaves for a later one, which can then use a single ONNX op for both."""
        self.scope = ""
        """The path of the module whose call is being translated."""
        self.result: Value
        """What that call gives first."""
        self.operand_dtype: _dtypes.dtype
        """The dtype in which it combines its operands, if it is pointwise."""
        self._folds_weights = folds_weights
        self._names = set(reserved_names)
        self._made: dict[Any, list[Wire]] = {}

    def _unused_name(self, wanted: str) -> str:
        while wanted in self._names:
            wanted += "_"
        self._names.add(wanted)
        return wanted

    def weight(self, name: str, values: Tensor) -> Wire:
        name = self._unused_name(name)
        self.weights[name] = values.detach()
        return Wire(self, name, values.dtype, tuple(values.shape))

    def transposed(self, matrix: Wire) -> Wire:
        """A weight is stored transposed, because quantisers look for products whose operand is stored."""
        if not self._folds_weights or matrix.name not in self.weights:
            return matrix.permute([1, 0])
        if (key := ("transposed", matrix.name)) not in self._made:
            self._made[key] = [self.weight(f"{matrix.name}.T", self.weights[matrix.name].t())]
        return self._made[key][0]

    def node(self, op: str, inputs: Sequence[Wire | None], dtype: _dtypes.dtype, /, **attributes: Any) -> Wire:
        return self.node_with_results(op, inputs, [dtype], **attributes)[0]

    def node_with_results(
        self, op: str, inputs: Sequence[Wire | None], dtypes: Sequence[_dtypes.dtype], /, **attributes: Any
    ) -> list[Wire]:
        names = ["" if each is None else each.name for each in inputs]
        while names and not names[-1]:
            names.pop()
        key = (op, *names, len(dtypes), repr(attributes), len(self.nodes) if op.startswith("Random") else None)
        if key not in self._made:
            _check_available(op, inputs[0].dtype if inputs and inputs[0] else None, frozenset(attributes), self.opset)
            name = self._unused_name(f"{self.scope}/{op}_{len(self.nodes)}")
            results = [self._unused_name(f"{name}:{i}") for i in range(len(dtypes))]
            self.nodes.append(onnx.helper.make_node(op, names, results, name, **attributes))
            self._made[key] = [Wire(self, result, dtype) for result, dtype in zip(results, dtypes, strict=True)]
        return self._made[key]

    def constant(self, values: Any, dtype: _dtypes.dtype) -> Wire:
        """Of a number or a list of numbers."""
        if (key := ("constant", repr(values), dtype)) not in self._made:
            source = tensor(values, dtype=float64 if isinstance(values, float) else None, device="cpu").to(dtype)
            proto = onnx.TensorProto(dims=source.shape, data_type=element_type(dtype), raw_data=bytes(bytes_of(source)))
            wire = self.node("Constant", [], dtype, value=proto).with_shape(source.shape)
            self._made[key] = [wire if source.dim() else replace(wire, number=source.item())]
        return self._made[key][0]

    def sizes(self, sizes: Sequence[Size]) -> Wire:
        """As an int64 vector."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(list(sizes), int64)
        if len(sizes) > 1:
            return self.node("Concat", [self.sizes([size]) for size in sizes], int64, axis=0)
        if isinstance(size := sizes[0], Expression):
            if (size.operator, size.left) == ("/", 1):
                # ONNX Runtime rewrites (1 / n) * m as m / n, which is wrong for integers.
                size = Expression("/", 2, size.right * 2)
            return self.sizes([size.left]).apply(_SIZE_OPERATORS[size.operator], self.sizes([size.right]))
        assert isinstance(size, Symbol)
        return self.symbols[size]

    def size(self, size: Size) -> Wire:
        """As an int64 without axes."""
        return self.constant(size, int64) if isinstance(size, int) else self.sizes([size]).reshape([])

    def arange(self, count: Size) -> Wire:
        return self.size(0).apply("Range", self.size(count), 1).with_shape([count])

    def fixed_value(self, size: Size) -> int | None:
        """The number that an expression has whatever the sizes are, judged by many large ones."""
        found = {
            evaluate(size, {symbol: 100_003 + step * (101 + 2 * i) for i, symbol in enumerate(self.symbols)})
            for step in range(256 if not isinstance(size, int) else 1)
        }
        return found.pop() if len(found) == 1 else None

    def example_of(self, size: Size) -> int:
        return evaluate(size, {symbol: symbol.example for symbol in self.symbols})

    def examples_of(self, sizes: Iterable[Size]) -> tuple[int, ...]:
        return tuple(map(self.example_of, sizes))

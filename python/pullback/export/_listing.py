"""A program's values and op calls as Python objects, for `ExportedProgram.graph` and for translation to ONNX."""

from dataclasses import dataclass
from typing import Any

from .. import _dtypes
from ._sizes import Guard, Size, Symbol, Symbolic, size_from


@dataclass(frozen=True, eq=False)
class Value:
    """An input, a stored tensor, a number or the result of a call."""

    name: str
    shape: tuple[Size, ...]
    dtype: _dtypes.dtype
    is_contiguous: bool

    def __repr__(self) -> str:
        return f"{str(self.dtype).rpartition('.')[2]}{list(self.shape)}"


@dataclass(frozen=True, eq=False)
class Call:
    op: str
    arguments: dict[str, Any]
    """By the names of the op's parameters. A tensor is a `Value`, and a list of them or of sizes is a list."""
    results: list[Value | None]
    """Empty for an in-place call, which writes to its first argument."""
    in_place: bool
    is_view: bool
    is_fused: bool
    operand_dtype: _dtypes.dtype | None
    """The dtype in which a pointwise formula combines its operands."""
    module_path: str

    @property
    def operands(self) -> list[Value]:
        listed = (each if isinstance(each, list) else [each] for each in self.arguments.values())
        return [value for each in listed for value in each if isinstance(value, Value)]

    @property
    def public_name(self) -> str:
        return self.op.removeprefix("_") + "_" * self.in_place


class Listing:
    """An automatic size that the code has fixed appears as its number."""

    def __init__(self, native: Any) -> None:
        description = native.describe()
        equal = [pair for sign, a, b in description["guards"] if sign == "==" for pair in ((a, b), (b, a))]
        self._fixed = {size: number for size, number in equal if isinstance(number, int) and size[0] == "symbol"}
        self._values = {
            number: Value(f"v{number}", tuple(map(self._size, each[0])), *each[1:])
            for number, each in enumerate(description["values"])
            if each is not None
        }
        self.inputs = [self._values[number] for number in description["inputs"]]
        self.stored = dict(zip(map(self._values.__getitem__, description["stored"]), native.tensors(), strict=True))
        self.numbers = {self._values[number]: each for number, each in description["numbers"]}
        guards = [Guard(sign, self._size(left), self._size(right)) for sign, left, right in description["guards"]]
        self.guards = [each for each in guards if isinstance(each.left, Symbolic) or isinstance(each.right, Symbolic)]
        self.calls = [
            Call(op, {name: self._argument(*each) for name, each in arguments.items()}, self._some(results), *rest)
            for op, arguments, results, *rest in description["calls"]
        ]
        self.outputs = [self._values[number] for number in description["outputs"]]

    @property
    def symbols(self) -> list[Symbol]:
        return list({size: None for each in self.inputs for size in each.shape if isinstance(size, Symbol)})

    def _size(self, description: Any) -> Size:
        return size_from(description, self._fixed)

    def _some(self, numbers: list[int]) -> list[Value | None]:
        return [self._values.get(number) for number in numbers]

    def _argument(self, kind: str, content: Any) -> Any:
        match kind:
            case "value":
                return self._values[content]
            case "values":
                return self._some(content)
            case "size":
                return self._size(content)
            case "sizes":
                return [self._size(each) for each in content]
        return content

"""The sizes in a program's listing: numbers, and expressions over the dynamic sizes of its inputs."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


def _truncating_division(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _truncating_division,
}
_COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


class Symbolic:
    """A size that varies between calls. Two are equal if they are written alike. `//` rounds towards zero."""

    def __add__(self, other: "Size") -> "Size":
        return self if other == 0 else Expression("+", self, other)

    def __sub__(self, other: "Size") -> "Size":
        return self if other == 0 else Expression("-", self, other)

    def __rsub__(self, other: int) -> "Size":
        return Expression("-", other, self)

    def __mul__(self, other: "Size") -> "Size":
        return self if other == 1 else 0 if other == 0 else Expression("*", self, other)

    def __floordiv__(self, other: "Size") -> "Size":
        return self if other == 1 else Expression("/", self, other)

    __radd__, __rmul__ = __add__, __mul__


Size = int | Symbolic


@dataclass(frozen=True)
class Symbol(Symbolic):
    name: str
    example: int

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Expression(Symbolic):
    operator: str
    left: Size
    right: Size

    def __repr__(self) -> str:
        return f"({self.left} {self.operator} {self.right})"


def size_from(description: Any, fixed: Mapping[Any, int]) -> Size:
    """Reads a size as C++ describes it. `fixed` has the numbers that stand for some descriptions."""
    match fixed.get(description, description):
        case ("symbol", name, example):
            return Symbol(name, example)
        case (sign, *sides):
            left, right = (size_from(each, fixed) for each in sides)
            if isinstance(left, int) and isinstance(right, int):
                return _ARITHMETIC[sign](left, right)
            return Expression(sign, left, right)
        case number:
            return number


def evaluate(size: Size, symbols: Mapping[Symbol, int]) -> int:
    if isinstance(size, Expression):
        return _ARITHMETIC[size.operator](evaluate(size.left, symbols), evaluate(size.right, symbols))
    if isinstance(size, Symbol):
        return symbols[size]
    assert isinstance(size, int)
    return size


class Guard(NamedTuple):
    """What the traced code took to be true of the sizes."""

    comparison: str
    left: Size
    right: Size

    def holds(self, symbols: Mapping[Symbol, int]) -> bool:
        return _COMPARISONS[self.comparison](evaluate(self.left, symbols), evaluate(self.right, symbols))

    def __str__(self) -> str:
        return f"{self.left} {self.comparison} {self.right}"

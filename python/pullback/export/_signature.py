"""How a program's flat lists of tensors map to Python's arguments, results and state."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from .._tensor import Tensor
from ..utils import _pytree as pytree


@dataclass
class Signature:
    """A missing structure means just tensors, in order."""

    inputs: Any = None
    outputs: Any = None
    aliases: dict[str, str] = field(default_factory=dict)
    """Further names of tied tensors."""
    modes: list[bool] | None = None
    """The values that `training` had among the traced modules, if those are known."""

    def text(self) -> str:
        return json.dumps(asdict(self))


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


def structure_of(value: Any) -> list[Any]:
    """The nesting of a value, in a form that JSON can hold. Of an unknown class, only the count of tensors is kept."""
    if isinstance(value, Tensor):
        return ["tensor"]
    if _is_plain(value):
        return ["fixed", value]
    if isinstance(value, dict) and all(map(_is_plain, value)):
        return ["dict", [[key, structure_of(item)] for key, item in value.items()]]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [structure_of(item) for item in value]]
    return ["other", len(tensors_in(value))]


def flatten(value: Any, structure: list[Any]) -> Iterator[Tensor]:
    """The tensors in the order of the structure, which the value must have."""
    match structure:
        case ["tensor"] if isinstance(value, Tensor):
            yield value
        case ["fixed", fixed] if _is_plain(value) and repr(value) == repr(fixed):
            pass
        case ["dict", items] if isinstance(value, dict) and value.keys() == {key for key, _ in items}:
            for key, part in items:
                yield from flatten(value[key], part)
        case ["list" | "tuple", parts] if isinstance(value, list | tuple) and len(value) == len(parts):
            for item, part in zip(value, parts, strict=True):
                yield from flatten(item, part)
        case ["other", _]:
            yield from tensors_in(value)
        case _:
            raise ValueError(f"the program was exported with {structure} where this call has {structure_of(value)}")


def unflatten(tensors: Iterator[Tensor], structure: list[Any]) -> Any:
    match structure:
        case ["fixed", fixed]:
            return fixed
        case ["dict", items]:
            return {key: unflatten(tensors, part) for key, part in items}
        case ["list" | "tuple" as kind, parts]:
            values = [unflatten(tensors, part) for part in parts]
            return values if kind == "list" else tuple(values)
        case ["other", count]:
            return tuple(next(tensors) for _ in range(count))
    return next(tensors)

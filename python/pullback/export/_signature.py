"""How a program's flat lists of tensors map to Python's arguments, results and state."""

import collections
import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from .._tensor import Tensor
from ..utils import _pytree as pytree

_PLAIN_DICTS = (dict, collections.OrderedDict, collections.defaultdict)


@dataclass
class Signature:
    """A missing structure means just tensors, in order."""

    inputs: Any = None
    outputs: Any = None
    aliases: dict[str, str] = field(default_factory=dict)
    """Further names of tied tensors."""
    modes: list[bool] | None = None
    """The values that `training` had among the traced modules, if those are known."""
    parameters: list[str] = field(default_factory=list)
    """The names of the parameters of `forward` that take positional arguments."""
    classes: dict[str, str] = field(default_factory=dict)
    """The name of the class of each module that ran, by its path."""
    extra_files: dict[str, str] = field(default_factory=dict)
    """The contents, in base64, of the files that the caller has saved with the program."""

    @classmethod
    def of(cls, native: Any) -> Self:
        return cls(**json.loads(native.signature or "{}"))

    def text(self) -> str:
        return json.dumps(asdict(self))

    def tensors_of_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        """An argument may come by name although the example gave it by position, and the reverse."""
        if self.inputs is None:
            return tensors_in((args, kwargs))
        _, ((_, positional), _) = self.inputs
        names = self.parameters
        if max(len(args), len(positional)) <= len(names) and kwargs.keys().isdisjoint(names[: len(args)]):
            named = dict(zip(names, args, strict=False)) | kwargs
            if named.keys() >= set(names[: len(positional)]):
                args, kwargs = tuple(named.pop(name) for name in names[: len(positional)]), named
        return list(flatten((args, kwargs), self.inputs))

    def names_of_inputs(self) -> list[str]:
        """A name for each tensor that the program takes, after the parameter that it belongs to."""
        _, ((_, positional), (_, keywords)) = self.inputs
        names = [*self.parameters, *(f"args_{i}" for i in range(len(positional)))]
        return [
            each for name, part in (*zip(names, positional, strict=False), *keywords) for each in _named(part, name)
        ]


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def is_plain(value: Any) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


def class_name(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def registered_parts(value: Any) -> tuple[list[Any], Any] | None:
    """The children and the context of an instance of a class that is registered with `pytree`."""
    if type(value) in (list, tuple, *_PLAIN_DICTS) or type(value) not in pytree.SUPPORTED_NODES:
        return None
    children, context = pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)
    return list(children), context


def structure_of(value: Any) -> list[Any]:
    """The nesting of a value, in a form that JSON can hold. Of an unknown class, only the count of tensors is kept."""
    if isinstance(value, Tensor):
        return ["tensor"]
    if is_plain(value):
        return ["fixed", value]
    if registered := registered_parts(value):
        children, context = registered
        with contextlib.suppress(TypeError, ValueError):
            if json.loads(json.dumps(context)) == context:
                return ["registered", class_name(type(value)), context, [structure_of(each) for each in children]]
    if isinstance(value, dict) and all(map(is_plain, value)):
        return ["dict", [[key, structure_of(item)] for key, item in value.items()]]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["namedtuple", type(value).__name__, list(value._fields), [structure_of(item) for item in value]]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [structure_of(item) for item in value]]
    return ["other", len(tensors_in(value))]


def flatten(value: Any, structure: list[Any]) -> Iterator[Tensor]:
    """The tensors in the order of the structure, which the value must have."""
    match structure:
        case ["tensor"] if isinstance(value, Tensor):
            yield value
        case ["fixed", fixed] if is_plain(value) and repr(value) == repr(fixed):
            pass
        case ["dict", items] if isinstance(value, Mapping) and value.keys() == {key for key, _ in items}:
            for key, part in items:
                yield from flatten(value[key], part)
        case ["list" | "tuple" | "namedtuple", *_, parts] if isinstance(value, list | tuple) and len(value) == len(
            parts
        ):
            for item, part in zip(value, parts, strict=True):
                yield from flatten(item, part)
        case ["registered", _, context, parts] if (found := registered_parts(value)) and found[1] == context:
            yield from flatten(found[0], ["list", parts])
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
        case ["namedtuple", name, fields, parts]:
            return _named_tuple(name, tuple(fields))(*(unflatten(tensors, part) for part in parts))
        case ["registered", name, context, parts]:
            return _rebuilt(name, context, [unflatten(tensors, part) for part in parts])
        case ["other", count]:
            return tuple(next(tensors) for _ in range(count))
    return next(tensors)


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)


def _are_keys(context: Any, count: int) -> bool:
    return isinstance(context, list) and len(context) == count and all(isinstance(key, str) for key in context)


def _rebuilt(name: str, context: Any, children: list[Any]) -> Any:
    """A process that has not registered the class gets a dict or a tuple, because loading imports nothing."""
    for kind, node in reversed(pytree.SUPPORTED_NODES.items()):
        if class_name(kind) == name:
            return node.unflatten_fn(children, context)
    return dict(zip(context, children, strict=True)) if _are_keys(context, len(children)) else tuple(children)


def names_of_outputs(structure: list[Any]) -> list[str]:
    """A name for each tensor that the program returns, after its key or its position."""
    is_keyed = structure[0] in ("dict", "namedtuple") or (
        structure[0] == "registered" and _are_keys(structure[2], len(structure[3]))
    )
    return [name.removeprefix("output_") if is_keyed else name for name in _named(structure, "output")]


def _named(structure: list[Any], name: str) -> list[str]:
    items: Any
    match structure:
        case ["tensor"]:
            return [name]
        case ["other", count]:
            return [f"{name}_{i}" for i in range(count)]
        case ["dict", items]:
            pass
        case ["namedtuple" | "registered", _, keys, parts] if _are_keys(keys, len(parts)):
            items = zip(keys, parts, strict=True)
        case ["list" | "tuple" | "registered", *_, parts]:
            items = enumerate(parts)
        case _:
            return []
    return [each for key, part in items for each in _named(part, f"{name}_{key}")]

"""`jit.isinstance`, which unlike Python's takes annotations such as `dict[str, Tensor]`."""

import types
import typing
from typing import Any


def has_type(obj: Any, target_type: Any) -> bool:
    """Whether the object, with all of its items, is of that type, or of one in a tuple of types."""
    kind, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if isinstance(target_type, tuple) or kind in (typing.Union, types.UnionType):
        return any(has_type(obj, each) for each in parts or target_type)
    if target_type is Any:
        return True
    if not isinstance(obj, kind or target_type):
        return False
    if not parts:
        return True
    if kind is dict:
        return all(has_type(key, parts[0]) and has_type(value, parts[1]) for key, value in obj.items())
    if kind is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(has_type, obj, parts))
    return all(has_type(item, parts[0]) for item in obj)

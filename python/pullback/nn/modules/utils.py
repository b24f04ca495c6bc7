"""Helpers that programs import to write layers of their own."""

import functools
from collections.abc import Callable
from typing import Any

from ... import _pickled_names
from ._spatial import for_each_axis


def _ntuple(n: int) -> Callable[[Any], Any]:
    return functools.partial(for_each_axis, axes=n)


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Renames, in place, the keys that start with `prefix` to be without it. The modules' versions follow."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    # Its keys are the paths of modules, which have no dot at the end.
    for path in [path for path in metadata if path and f"{path}.".startswith(prefix)]:
        metadata[path[len(prefix) :]] = metadata.pop(path)


_pickled_names.publish(__name__, for_each_axis)

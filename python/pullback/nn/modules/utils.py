"""Helpers that programs import to write layers of their own."""

import functools
from typing import Any

from ._spatial import for_each_axis

_single, _pair, _triple, _quadruple = (functools.partial(for_each_axis, axes=axes) for axes in (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)

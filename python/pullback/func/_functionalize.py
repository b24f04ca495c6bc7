"""`functionalize`, for programs that prepare a function for a tracer."""

import functools
from collections.abc import Callable
from typing import Any

from .._tensor import Tensor
from ..utils._pytree import tree_leaves, tree_map_only


def functionalize(func: Callable[..., Any], *, remove: str = "mutations") -> Callable[..., Any]:
    """A function with the values, gradients and effects on its arguments of `func`.

    PyTorch needs it for tracers that cannot follow writes. `compile` and `export` follow them, so the ops stay as they
    are. With `remove="mutations_and_views"`, no result is a view.
    """
    if remove not in ("mutations", "mutations_and_views"):
        raise RuntimeError(f"functionalize: remove must be 'mutations' or 'mutations_and_views', got {remove!r}")

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        if remove == "mutations":
            return result
        given = set(map(id, tree_leaves((args, kwargs))))
        return tree_map_only(Tensor, lambda t: t.clone() if t._is_view() and id(t) not in given else t, result)

    return transformed

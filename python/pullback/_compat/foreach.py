"""`_foreach_add_` and the other `_foreach_` functions, which apply one op to each tensor of a list."""

from collections.abc import Callable, Sequence
from typing import Any

from .._tensor import Tensor

# The `_foreach_` forms of these ops take the scale as a last positional argument, where the op takes `value=`.
_SCALED = ("addcdiv", "addcmul")
# Ops that are methods of `Tensor` under another name.
_METHODS = {"maximum": "clamp_min", "maximum_": "clamp_min_", "minimum": "clamp_max", "minimum_": "clamp_max_"}
# Keywords that a caller may use for what the op takes by position, in the order of those positions.
_OPERANDS = (
    "ord",
    "other",
    "scalar",
    "exponent",
    "tensor1",
    "tensors1",
    "tensor2",
    "weight",
    "weights",
    "scalars",
    "src",
)


def function_named(name: str) -> Callable[..., Any]:
    """Makes the `_foreach_` function of this name.

    In a call of it, a list gives one value for each tensor, and any other argument is used for all of them.
    """
    method = name.removeprefix("_foreach_")
    method = _METHODS.get(method, method)
    if not hasattr(Tensor, method):
        raise AttributeError(name)

    is_scaled = method.rstrip("_") in _SCALED

    def apply(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        if is_scaled and len(args) == 3:
            return getattr(tensor, method)(*args[:2], value=args[2])
        return getattr(tensor, method)(*args, **kwargs)

    def for_each(tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            args = (*args, *(kwargs.pop(operand) for operand in _OPERANDS if operand in kwargs))
        if method == "pow" and isinstance(tensors, int | float):
            return tuple(tensors**exponent for exponent in args[0])
        if is_scaled and len(args) == 3 and isinstance(args[2], Tensor):
            args = (*args[:2], args[2].tolist())  # A vector of scales is a list of them.
        columns = [arg if isinstance(arg, list | tuple) else [arg] * len(tensors) for arg in args]
        if any(len(column) != len(tensors) for column in columns):
            raise RuntimeError(f"{name}: the lists must have one length, got {[len(tensors), *map(len, columns)]}")
        results = tuple(apply(*row, **kwargs) for row in zip(tensors, *columns, strict=True))
        return tensors if method.endswith("_") else results

    return for_each

"""A branch and a loop whose conditions are tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._tensor import Tensor
from ..compiler import is_exporting
from ..utils._pytree import tree_map


def _check_condition(name: str, condition: Any) -> None:
    if isinstance(condition, Tensor) and condition.numel() != 1:
        raise RuntimeError(f"{name}: the condition must have one element, got the shape {list(condition.shape)}")


def _is_batched(tensor: Tensor) -> bool:
    while _C._functorch.is_functorch_wrapped_tensor(tensor):
        if _C._functorch.is_batchedtensor(tensor):
            return True
        tensor = _C._functorch.get_unwrapped(tensor)
    return False


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()) -> Any:
    """`true_fn(*operands)` if `pred` holds, and otherwise `false_fn(*operands)`.

    Under `export`, and under `vmap` if each sample has its own condition, both run and `where` chooses. Their results
    must then have the same shapes and dtypes.
    """
    _check_condition("cond", pred)
    if not isinstance(operands, tuple | list):
        raise RuntimeError(f"cond: operands must be a tuple or a list, got {type(operands).__name__}")
    if not isinstance(pred, Tensor) or not (is_exporting() or _is_batched(pred)):
        return true_fn(*operands) if pred else false_fn(*operands)
    holds = pred.reshape(()).bool()

    def operands_of(is_taken: Tensor) -> Any:
        """The branch that is not taken passes no gradient back, not even a NaN."""
        return tree_map(lambda x: x.where(is_taken, x.detach()) if getattr(x, "requires_grad", False) else x, operands)

    def choose(first: Tensor, second: Tensor) -> Tensor:
        if first.shape != second.shape or first.dtype is not second.dtype:
            found = " and ".join(f"{each.dtype} of the shape {list(each.shape)}" for each in (first, second))
            raise RuntimeError(f"cond: the branches must give alike results, got {found}")
        return first.where(holds, second)

    return tree_map(choose, true_fn(*operands_of(holds)), false_fn(*operands_of(~holds)))


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replaces the carried values by `body_fn(*values)` for as long as `cond_fn(*values)` holds."""
    if not isinstance(carried_inputs, tuple | list):
        raise RuntimeError(f"while_loop: carried_inputs must be a tuple or a list, got {type(carried_inputs).__name__}")
    values = carried_inputs
    while True:
        _check_condition("while_loop", condition := cond_fn(*values))
        if not condition:
            return values
        values = body_fn(*values)

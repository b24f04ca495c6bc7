"""Gradient clipping. `foreach` is accepted and changes nothing."""

from collections.abc import Iterable

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...autograd import no_grad


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had."""
    grads, order = _gradients(parameters), float(norm_type)
    if error_if_nonfinite and not (norm := _ops._joint_norm(grads, order)).isfinite():
        raise RuntimeError(
            f"clip_grad_norm_: the gradients' norm of order {order} is non-finite ({norm.item()}); "
            "pass error_if_nonfinite=False to scale by it anyway"
        )
    return _ops._clip_by_norm_(grads, float(max_norm), order)


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together."""
    with no_grad():
        norm = _ops._joint_norm([tensors] if isinstance(tensors, Tensor) else list(tensors), float(norm_type))
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"get_total_norm: the norm of order {norm_type} is non-finite ({norm.item()})")
    return norm


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """`clip_grad_norm_` for a norm that is already known."""
    _ops._scale_to_norm_(_gradients(parameters), float(max_norm), total_norm)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each element of each gradient to [-clip_value, clip_value]."""
    with no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-clip_value, clip_value)


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    if isinstance(parameters, Tensor):
        parameters = [parameters]
    return [grad for parameter in parameters if (grad := parameter.grad) is not None]

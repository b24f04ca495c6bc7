"""Exchanging what two tensor objects stand for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _C

if TYPE_CHECKING:
    from .._tensor import Tensor


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Gives each leaf the other's elements, gradient, class and attributes. A graph that has saved one then raises."""
    if not (t1.is_leaf and t2.is_leaf):
        raise RuntimeError("swap_tensors: both tensors must be leaves; detach() one that was computed")
    states = [(t.detach(), t.requires_grad, t.grad, dict(vars(t))) for t in (t2, t1)]
    # What can fail comes first, and fails for both tensors alike.
    t1.detach().data = t2.detach()
    t1.__class__, t2.__class__ = type(t2), type(t1)
    for tensor, (elements, requires_grad, grad, attributes) in zip((t1, t2), states, strict=True):
        tensor.grad = None
        tensor.requires_grad_(False).data = elements
        tensor.requires_grad_(requires_grad).grad = grad
        tensor.__dict__ = attributes
        _C._increment_version(tensor)

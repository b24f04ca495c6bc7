"""Checks of derivatives against finite differences. The default tolerances assume float64 or complex128 inputs."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _dtypes
from ._engine import grad
from .function import _internal_transform
from .grad_mode import enable_grad

_ops = _C.ops


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _values(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _is_inexact_tensor(value: Any) -> bool:
    return isinstance(value, _C.TensorBase) and value.dtype.to_real().is_floating_point


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Whether the derivatives of `func` at the inputs that require grad agree with central differences.

    `fast_mode` checks one random projection of each Jacobian. The engine itself gives every gradient its input's
    dtype, so `check_grad_dtypes` changes nothing.
    """
    if not (check_forward_ad or check_backward_ad):
        raise ValueError("Expected at least one of check_forward_ad or check_backward_ad to be True")
    inputs = _values(inputs)
    varied = [x if _is_inexact_tensor(x) and x.requires_grad else None for x in inputs]
    if any(x is not None and x.dtype.to_real() is not _dtypes.float64 for x in varied):
        warnings.warn("an input that requires gradient is not float64, so gradcheck will likely fail", stacklevel=2)

    def evaluate(given: Sequence[Any]) -> list[Any]:
        outputs = func(*(x if new is None else new for x, new in zip(inputs, given, strict=True)))
        return [output for output in _values(outputs) if _is_inexact_tensor(output)]

    options = _C._GradcheckOptions(
        eps=eps,
        atol=atol,
        rtol=rtol,
        repeat_tolerance=nondet_tol,
        fast=bool(fast_mode),
        reverse=bool(check_backward_ad),
        batched_reverse=bool(check_batched_grad),
        undefined_gradients=bool(check_undefined_grad),
        forward=bool(check_forward_ad),
        batched_forward=bool(check_batched_forward_grad),
    )
    try:
        with _internal_transform():
            _C._gradcheck(evaluate, varied, options)
    except _C._GradcheckError as error:
        if raise_exception:
            raise GradcheckError(*error.args) from None
        return False
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck` of the function that maps the inputs and the outputs' gradients to the inputs' gradients."""
    inputs = _values(inputs)

    def differentiable_outputs(args: Sequence[Any]) -> list[Any]:
        return [output for output in _values(func(*args)) if _is_inexact_tensor(output) and output.requires_grad]

    def gradients(*args: Any) -> tuple[Any, ...]:
        primals, seeds = args[: len(inputs)], args[len(inputs) :]
        varied = [x for x in primals if _is_inexact_tensor(x) and x.requires_grad]
        return grad(differentiable_outputs(primals), varied, seeds, create_graph=True, materialize_grads=True)

    if grad_outputs is None:
        generator = _C._Generator(1)
        wide = [_ops.randn((*y.shape, 2), dtype=y.dtype, generator=generator) for y in differentiable_outputs(inputs)]
        grad_outputs = [
            (g[..., 0] if gen_non_contig_grad_outputs else g[..., 0].clone()).requires_grad_() for g in wide
        ]
    modes = {"check_forward_ad": check_fwd_over_rev, "check_backward_ad": check_rev_over_rev}
    return gradcheck(gradients, (*inputs, *_values(grad_outputs)), **modes, **options)

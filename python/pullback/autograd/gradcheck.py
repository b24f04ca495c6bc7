"""Checks of derivatives against finite differences. The default tolerances assume float64 or complex128 inputs.

A complex tensor counts as its real and imaginary parts. PyTorch's convention makes the parts of a complex gradient the
gradients of those parts, so the same checks serve.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _dtypes
from . import forward_ad
from ._engine import grad
from .function import Function, _internal_transform
from .grad_mode import enable_grad

_ops = _C.ops


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _values(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _is_inexact_tensor(value: Any) -> bool:
    return isinstance(value, _C.TensorBase) and value.dtype.to_real().is_floating_point


def _parts(tensor: Any) -> Any:
    return _ops.view_as_real(tensor) if tensor.is_complex() else tensor


def _flat(tensor: Any) -> Any:
    return _parts(tensor.detach().to_dense()).reshape(-1).double()


def _count(tensor: Any) -> int:
    """How many real numbers `_flat` gives."""
    return int(tensor.numel()) * (2 if tensor.is_complex() else 1)


def _shaped_like(tensor: Any, flat: Any) -> Any:
    """The inverse of `_flat`, along the last axis."""
    shape = (*flat.shape[:-1], *tensor.shape)
    return _ops.view_as_complex(flat.reshape(*shape, 2).clone()) if tensor.is_complex() else flat.view(shape)


class _NoGradient(Function):
    """Passes a value on, and an undefined gradient back."""

    @staticmethod
    def forward(ctx: Any, value: Any) -> Any:
        return value.to_dense().clone()

    @staticmethod
    def backward(ctx: Any, grad: Any) -> None:
        return None


class _Checker:
    """Compares `u · J · v` for directions `u` of each output and `v` of each input: unit vectors, or a random pair."""

    def __init__(self, func: Callable[..., Any], inputs: Any, eps: float, atol: float, rtol: float, fast: bool) -> None:
        self.func, self.inputs, self.eps, self.atol, self.rtol, self.fast = func, _values(inputs), eps, atol, rtol, fast
        self.varied = [i for i, x in enumerate(self.inputs) if _is_inexact_tensor(x) and x.requires_grad]
        if not self.varied:
            raise ValueError("gradcheck expects at least one input tensor to require gradient")
        if any(self.inputs[i].dtype.to_real() is not _dtypes.float64 for i in self.varied):
            warnings.warn("an input that requires gradient is not float64, so gradcheck will likely fail", stacklevel=4)
        self.generator = _C._Generator(0)
        self.outputs = self.evaluate(self.inputs)
        self.v = {i: self.directions(self.inputs[i]) for i in self.varied}
        self.u = [self.directions(output) for output in self.outputs]
        self.numerical = {i: self.project([self.difference(i, v) for v in self.v[i]]) for i in self.varied}

    def evaluate(self, inputs: Sequence[Any]) -> list[Any]:
        return [output for output in _values(self.func(*inputs)) if _is_inexact_tensor(output)]

    def directions(self, tensor: Any) -> Any:
        if not self.fast or tensor.numel() == 0:
            return _ops.eye(_count(tensor), dtype=_dtypes.float64)
        direction = _ops.rand(1, _count(tensor), dtype=_dtypes.float64, generator=self.generator) + 0.5
        return direction / direction.norm()

    def project(self, columns: list[list[Any]]) -> list[Any]:
        """For each output, a matrix with a row for each `u` and a column for each `v`."""
        return [
            u @ _ops.stack([column[o] for column in columns], 1) if columns else u.new_zeros(len(u), 0)
            for o, u in enumerate(self.u)
        ]

    def difference(self, i: int, direction: Any) -> list[Any]:
        # The function may reach the input by another way than its arguments, so the input itself is moved.
        elements = self.inputs[i].data
        original = elements.clone()
        try:
            sides = []
            for step in (self.eps, -self.eps):
                elements.copy_(original + step * _shaped_like(original, direction))
                outputs = self.evaluate(self.inputs)
                self.check_alike(i, outputs)
                sides.append([_flat(output).clone() for output in outputs])
        finally:
            elements.copy_(original)
        return [(above - below) / (2 * self.eps) for above, below in zip(*sides, strict=True)]

    def check_alike(self, i: int, moved: list[Any]) -> None:
        before, after = ([(tuple(each.shape), each.dtype) for each in outputs] for outputs in (self.outputs, moved))
        if before != after:
            raise AssertionError(
                f"Expected `func` to return outputs with the same shape and dtype when input {i} is perturbed by "
                f"{self.eps}, but got {after} in place of {before}"
            )

    def compare(self, mode: str, o: int, i: int, analytical: Any) -> None:
        numerical = self.numerical[i][o]
        if not analytical.allclose(numerical, self.rtol, self.atol):
            raise GradcheckError(
                f"Jacobian mismatch{mode} for output {o} with respect to input {i},\n"
                f"numerical:{numerical}\nanalytical:{analytical}"
            )

    def pull(self, output: Any, seed: Any, batched: bool = False) -> list[Any]:
        inputs = [self.inputs[i] for i in self.varied]
        batch = seed.shape[:-1]
        grads = (None,) * len(inputs)
        if output.requires_grad:
            seed = _shaped_like(output, seed).to(output.dtype)
            grads = grad(output, inputs, seed, retain_graph=True, allow_unused=True, is_grads_batched=batched)
        return [_flat(x.new_zeros((*batch, *x.shape)) if g is None else g) for g, x in zip(grads, inputs, strict=True)]

    def check_reverse(self, nondet_tol: float, batched: bool) -> None:
        for o, output in enumerate(self.outputs):
            if output.numel() == 0 or (not output.requires_grad and any(y.requires_grad for y in self.outputs)):
                continue
            first, again = ([self.pull(output, u) for u in self.u[o]] for _ in range(2))
            at_once = self.pull(output, self.u[o], batched=True) if batched else None
            for n, i in enumerate(self.varied):
                rows = _ops.stack([row[n] for row in first])
                self.compare("", o, i, rows @ self.v[i].t())
                if not rows.allclose(_ops.stack([row[n] for row in again]), 0, nondet_tol):
                    raise GradcheckError("Backward is not reentrant: running it twice gave different gradients")
                if at_once is not None and not at_once[n].view(rows.shape).allclose(rows):
                    raise GradcheckError(f"batched gradients mismatch for output {o} with respect to input {i}")

    def check_zero_seeds(self) -> None:
        """Checks that zero gradients give zeros. Random directions would miss a backward that ignores its gradient."""
        for output in self.outputs:
            if any(g.abs().gt(0).any() for g in self.pull(output, _ops.zeros(_count(output)))):
                raise GradcheckError("backward not multiplied by grad_output")

    def check_undefined_seeds(self) -> None:
        live = [output for output in self.outputs if output.requires_grad]
        inputs = [self.inputs[i] for i in self.varied]
        for output in live:
            try:
                grads = grad(_NoGradient.apply(output).sum().real, inputs, retain_graph=True, allow_unused=True)
            except (RuntimeError, TypeError, AttributeError) as error:
                raise GradcheckError("Expected backward function to handle undefined output grads") from error
            if any(g is not None and _flat(g).abs().gt(0).any() for g in grads):
                raise GradcheckError("Expected all input grads to be undefined or zero when output grads are undefined")

    def push(self, i: int, direction: Any) -> list[Any]:
        with forward_ad.dual_level():
            inputs = list(self.inputs)
            inputs[i] = forward_ad.make_dual(inputs[i], _shaped_like(inputs[i], direction))
            duals = [forward_ad.unpack_dual(output) for output in self.evaluate(inputs)]
            return [_flat(_ops.zeros_like(primal) if tangent is None else tangent) for primal, tangent in duals]

    def check_forward(self, batched: bool) -> None:
        for i in self.varied:
            for o, analytical in enumerate(self.project([self.push(i, v) for v in self.v[i]])):
                self.compare(" in forward mode", o, i, analytical)
            if batched:
                self.check_batched_forward(i)

    def check_batched_forward(self, i: int) -> None:
        varied = self.inputs[i]

        def of_one_input(x: tuple[Any]) -> Any:
            moved = _ops.view_as_complex(x[0]) if varied.is_complex() else x[0]
            return [_parts(y) for y in self.evaluate((*self.inputs[:i], moved, *self.inputs[i + 1 :]))], ()

        with _internal_transform():
            blocks = _C._functorch.jacfwd(of_one_input, (_parts(varied),), _C._functorch.Randomness.same)[0]
        for o, (block, u) in enumerate(zip(blocks, self.u, strict=True)):
            self.compare(
                " in batched forward mode", o, i, u @ _flat(block).view(u.shape[1], self.v[i].shape[1]) @ self.v[i].t()
            )


@enable_grad()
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
    try:
        checker = _Checker(func, inputs, eps, atol, rtol, fast_mode)
        if check_backward_ad:
            checker.check_reverse(nondet_tol, check_batched_grad)
            checker.check_zero_seeds()
            if check_undefined_grad:
                checker.check_undefined_seeds()
        if check_forward_ad:
            checker.check_forward(check_batched_forward_grad)
    except GradcheckError:
        if raise_exception:
            raise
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

"""Functions of `torch` that are private or rare, and that libraries call. The package loads this when one is named."""

from typing import Any

from .. import _dtypes, distributions
from .._C import ops as _ops
from .._functions.creation import tensor
from .._tensor import Tensor


def _shape_as_tensor(input: Tensor) -> Tensor:
    return tensor(list(input.shape), dtype=_dtypes.int64, device="cpu")


def _sample_dirichlet(input: Tensor) -> Tensor:
    return distributions.Dirichlet(input, validate_args=False).sample()


def binomial(count: Tensor, prob: Tensor) -> Tensor:
    """The number of successes in `count` trials, each with the probability `prob`."""
    return distributions.Binomial(count, prob, validate_args=False).sample()


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: _dtypes.dtype) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    rows = _ops.arange(size + 1, dtype=input.dtype, device=input.device)
    return _ops.searchsorted(input.contiguous(), rows, out_int32=out_int32)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    pair = [_ops.repeat_interleave(crow_indices.diff().long()), col_indices.long()]
    return _ops.stack(pair[::-1] if transpose else pair).to(_dtypes.int32 if out_int32 else _dtypes.int64)


def sym_int(a: Any) -> Any:
    """Truncates a float, and leaves a symbolic size as it is."""
    return int(a) if isinstance(a, float | bool | Tensor) else a


def sym_not(a: Any) -> bool:
    """`not a`."""
    return not a


def sym_ite(b: Any, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f


sym_float, sym_max, sym_min, sym_sum = float, max, min, sum

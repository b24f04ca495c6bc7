"""Assertions for tests."""

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import _C, _dtypes
from ._functions.creation import as_tensor
from ._tensor import Tensor

# (rtol, atol) for each inexact dtype. Other dtypes must be equal.
_TOLERANCES = {
    _dtypes.float16: (1e-3, 1e-5),
    _dtypes.bfloat16: (1.6e-2, 1e-5),
    _dtypes.float32: (1.3e-6, 1e-5),
    _dtypes.float64: (1e-7, 1e-7),
    _dtypes.complex64: (1.3e-6, 1e-5),
    _dtypes.complex128: (1e-7, 1e-7),
}


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """Walks two nested structures side by side."""
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(f"The keys of the mappings{path} do not match: {list(actual)} != {list(expected)}")
        keys: Any = actual.keys()
    elif all(isinstance(value, Sequence) and not isinstance(value, str) for value in (actual, expected)):
        if len(actual) != len(expected):
            raise AssertionError(f"The length of the sequences{path} mismatch: {len(actual)} != {len(expected)}")
        keys = range(len(actual))
    else:
        yield actual, expected, path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")


def _as_tensors(actual: Any, expected: Any) -> tuple[Tensor, Tensor]:
    if isinstance(actual, numbers.Real) and isinstance(expected, numbers.Real):
        whole = isinstance(actual, numbers.Integral) and isinstance(expected, numbers.Integral)
        dtype = _dtypes.int64 if whole else _dtypes.float64
        return as_tensor(actual, dtype), as_tensor(expected, dtype)
    if isinstance(actual, numbers.Complex) and isinstance(expected, numbers.Complex):
        return as_tensor(actual, _dtypes.complex128), as_tensor(expected, _dtypes.complex128)
    related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if not related or not hasattr(actual, "shape"):
        raise TypeError(f"No comparison pair was able to handle inputs of type {type(actual)} and {type(expected)}")
    return as_tensor(actual), as_tensor(expected)


def _value_mismatch(actual: Tensor, expected: Tensor, rtol: float, atol: float, equal_nan: bool) -> str | None:
    dtype = _C.promote_types(actual.dtype, expected.dtype)
    actual, expected = (tensor.detach().to_dense().to(dtype) for tensor in (actual, expected))
    exact = rtol == atol == 0 and dtype not in _TOLERANCES
    wrong = actual.ne(expected) if exact else ~actual.isclose(expected, rtol, atol, equal_nan)
    if not wrong.any():
        return None
    wide = _C.promote_types(dtype, _dtypes.float64)
    errors = (actual.to(wide) - expected.to(wide)).abs()[wrong]
    worst = int(errors.argmax())
    relative = (errors / expected.to(wide).abs()[wrong]).max().item()
    if actual.dim() == 0:
        return (
            f"Scalars are not close!\n\nExpected {expected.item()} but got {actual.item()}.\n"
            f"Absolute difference: {errors.item()} (up to {atol} allowed)\n"
            f"Relative difference: {relative} (up to {rtol} allowed)"
        )
    return (
        f"Tensor-likes are not close!\n\nMismatched elements: {int(wrong.sum())} / {wrong.numel()}\n"
        f"Greatest absolute difference: {errors[worst].item()} at index {tuple(wrong.nonzero()[worst].tolist())}, "
        f"where {actual[wrong][worst].item()} != {expected[wrong][worst].item()} (up to {atol} allowed)\n"
        f"Greatest relative difference: {relative} (up to {rtol} allowed)"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Asserts `|actual - expected| <= atol + rtol * |expected|` for tensors, arrays, numbers and containers of them.

    The tolerances default to ones that suit the dtype.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted")
    checks = {"shape": True, "layout": check_layout, "device": check_device, "dtype": check_dtype}

    def mismatch(a: Tensor, b: Tensor) -> str | None:
        for name, wanted in checks.items():
            if wanted and getattr(a, name) != getattr(b, name):
                return f"The values for attribute '{name}' do not match: {getattr(a, name)} != {getattr(b, name)}."
        if check_stride and a.stride() != b.stride():
            return f"The values for attribute 'stride()' do not match: {a.stride()} != {b.stride()}."
        defaults = [max(pair) for pair in zip(*(_TOLERANCES.get(t.dtype, (0, 0)) for t in (a, b)), strict=True)]
        relative, absolute = defaults if rtol is None or atol is None else (rtol, atol)
        return None if a.is_meta or b.is_meta else _value_mismatch(a, b, relative, absolute, equal_nan)

    for left, right, path in _pairs(actual, expected, ""):
        if not allow_subclasses and type(left) is not type(right):
            raise TypeError(f"expected values of the same type, got {type(left)} and {type(right)}")
        if left is None or right is None:
            problem = None if left is right else f"None mismatch: {left} is not {right}"
        elif check_dtype and {type(left), type(right)} == {int, float}:
            problem = f"The (d)types do not match: {type(left)} != {type(right)}."
        else:
            problem = mismatch(*_as_tensors(left, right))
        if problem is not None:
            problem += f"\n\nThe failure occurred for item {path}" if path else ""
            raise AssertionError(msg(problem) if callable(msg) else msg or problem)

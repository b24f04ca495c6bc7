"""Every name under which the package and `Tensor` offer an op: its own, NumPy's, and those of copying views."""

from collections.abc import Callable
from typing import Any

from .. import _C, _dtypes
from .._functions import op_wrappers
from .._tensor import Tensor

_ALIASES = {
    "abs": "absolute",
    "acos": "arccos",
    "acosh": "arccosh",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "cat": "concat concatenate",
    "chunk": "unsafe_chunk",
    "clamp": "clip",
    "div": "divide true_divide",
    "expand": "broadcast_to",
    "ge": "greater_equal",
    "gt": "greater",
    "le": "less_equal",
    "lt": "less",
    "movedim": "moveaxis",
    "mul": "multiply",
    "ne": "not_equal",
    "neg": "negative",
    "outer": "ger",
    "split": "unsafe_split",
    "sub": "subtract",
    "transpose": "swapaxes swapdims",
    "trapezoid": "trapz",
    "trunc": "fix",
    "vstack": "row_stack",
}
# Views that also have a `_copy` form.
_COPIED_VIEWS = """as_strided detach diagonal expand narrow permute select split split_with_sizes squeeze t transpose
    unbind unfold unsqueeze view"""
# The in-place ops that PyTorch offers as functions, and not only as methods.
_IN_PLACE_FUNCTIONS = """abs_ acos_ acosh_ addmv_ asin_ asinh_ atan_ atanh_ ceil_ clamp_ clamp_max_ clamp_min_
    conj_physical_ cos_ cosh_ deg2rad_ erf_ erfc_ exp2_ exp_ expm1_ fill_ floor_ frac_ gcd_ i0_ index_put_ lcm_ ldexp_
    log10_ log1p_ log2_ log_ logit_ nan_to_num_ neg_ rad2deg_ reciprocal_ relu_ round_ rsqrt_ sigmoid_ sin_ sinc_
    sinh_ sqrt_ square_ tan_ tanh_ trunc_ xlogy_ zero_"""
_METHODS_AS_FUNCTIONS = """allclose equal is_complex is_conj is_floating_point is_inference is_neg is_nonzero
    is_signed nonzero numel resolve_conj resolve_neg"""
_FUNCTIONS_AS_METHODS = "histogram lu unique unique_consecutive"
# The extension makes both a function and a method of each of these, and PyTorch has only one of the two, or neither.
_NO_FUNCTION = """contiguous copy expand expand_as new_empty new_empty_strided new_full new_ones new_zeros repeat
    reshape_as sum_to_size type_as unfold view view_as"""
_NO_METHOD = """bucketize combinations constant_pad_nd copy empty_like fill full_like maximum_ minimum_ ones_like
    poisson rand_like randint_like randn_like rsub std_mean var_mean view_as_complex view_as_real zeros_like"""


def _copying(view: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        """The view's elements in new, contiguous memory."""
        made = view(*args, **kwargs)
        if isinstance(made, tuple):
            return tuple(piece.clone(memory_format=_dtypes.contiguous_format) for piece in made)
        return made.clone(memory_format=_dtypes.contiguous_format)

    return function


def add_methods() -> None:
    for name in _NO_METHOD.split():
        delattr(_C.TensorBase, name)
    for name, aliases in _ALIASES.items():
        for suffix in ("", "_"):
            if hasattr(_C.TensorBase, name + suffix):
                for alias in aliases.split():
                    setattr(Tensor, alias + suffix, getattr(Tensor, name + suffix))
    for name in _FUNCTIONS_AS_METHODS.split():
        setattr(Tensor, name, getattr(op_wrappers, name))
    Tensor.narrow_copy = _copying(_C.ops.narrow)  # type: ignore[attr-defined]


def functions() -> dict[str, Any]:
    """Every op is a function of the package, except for the layers, a few methods and most in-place forms."""
    ops = vars(_C.ops)
    left_out = {*_C._layer_names, *_NO_FUNCTION.split()}
    named = {name: op for name, op in ops.items() if name == name.strip("_") and name not in left_out}
    named |= {name: ops[name] for name in ("_standard_gamma", *_IN_PLACE_FUNCTIONS.split())}
    named |= {alias: ops[name] for name, aliases in _ALIASES.items() for alias in aliases.split()}
    named |= {f"{alias}_": ops[f"{name}_"] for name, alias in _ALIASES.items() if f"{name}_" in named and name != "abs"}
    named |= {f"{name}_copy": _copying(ops[name]) for name in _COPIED_VIEWS.split()}
    named |= {name: getattr(Tensor, name) for name in _METHODS_AS_FUNCTIONS.split()}
    named |= {name: getattr(op_wrappers, name) for name in op_wrappers.__all__}
    return named | {"alias_copy": _copying(lambda input: input)}

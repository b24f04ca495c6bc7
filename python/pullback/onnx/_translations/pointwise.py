"""Pointwise ops. A formula gets its operands in one dtype that runtimes can compute in."""

import functools
import math
from collections.abc import Callable

from ... import _dtypes
from .._builder import Builder, Wire, compute_dtype
from .table import translates

_Formula = Callable[..., Wire]

_NAMED_ALIKE = """
    abs acos acosh asin asinh atan atanh cos cosh div erf exp log mul neg reciprocal sigmoid sign sin sinh sqrt sub tan
    tanh
"""
_SAME_IN_ONNX = {name: name.capitalize() for name in _NAMED_ALIKE.split()}
_SAME_IN_ONNX |= {"_pow": "Pow", "clamp_max": "Min", "clamp_min": "Max", "maximum": "Max", "minimum": "Min"}
_ROUNDING = {"ceil": "Ceil", "floor": "Floor", "round": "Round"}


def _applying(op: str) -> _Formula:
    return lambda first, *others: first.apply(op, *others)


def _rounded(op: str, x: Wire) -> Wire:
    return x.apply(op) if x.dtype.is_floating_point else x


def _trunc(x: Wire) -> Wire:
    return (x < 0).where(x.apply("Ceil"), x.apply("Floor")) if x.dtype.is_floating_point else x


def _fmod(a: Wire, b: Wire) -> Wire:
    return a.apply("Mod", b, fmod=1) if a.dtype.is_floating_point else a - a / b * b


def _remainder(a: Wire, b: Wire) -> Wire:
    if not a.dtype.is_floating_point:
        return a.apply("Mod", b)
    rest = _fmod(a, b)
    return (~rest.equals(0) & ((rest < 0) ^ (b < 0))).where(rest + b, rest)


def _floor_divide(a: Wire, b: Wire) -> Wire:
    # Rounding `a / b` down would be too large by one where that quotient has itself been rounded up to an integer.
    exact = _rounded("Round", (a - _remainder(a, b)) / b)
    return exact.apply("IsNaN").where((a / b).apply("Floor"), exact) if a.dtype.is_floating_point else exact


def _has_sign_bit(x: Wire) -> Wire:
    return (x < 0) | (x.apply("Reciprocal") < 0)


def _copysign(a: Wire, b: Wire) -> Wire:
    return a.apply("Abs") * _has_sign_bit(b).where(a.graph.constant(-1, a.dtype), 1)


def _atan2(y: Wire, x: Wire) -> Wire:
    angle = y.equals(0).where(0, (y / x).apply("Atan"))
    return _has_sign_bit(x).where(angle + _copysign(y.graph.constant(math.pi, y.dtype), y), angle)


def _clamp(x: Wire, low: Wire, high: Wire) -> Wire:
    if x.dtype.is_floating_point and low.shape == high.shape == ():
        return x.apply("Clip", low, high)
    return x.apply("Max", low).apply("Min", high)


def _hardsigmoid(x: Wire) -> Wire:
    if x.dtype != _dtypes.float64:
        return x.apply("HardSigmoid", alpha=1 / 6, beta=0.5)
    return _clamp(x + 3, x.graph.constant(0, x.dtype), x.graph.constant(6, x.dtype)) / 6


def _leak(value: Wire, x: Wire, slope: Wire) -> Wire:
    if value.name == x.name and slope.number is not None and x.dtype != _dtypes.float64:
        return x.apply("LeakyRelu", alpha=float(slope.number))
    return (x > 0).where(value, value * slope)


def _normal_cdf(x: Wire) -> Wire:
    return ((x / math.sqrt(2)).apply("Erf") + 1) * 0.5


def _gelu(x: Wire) -> Wire:
    return x.apply("Gelu") if x.graph.opset >= 20 else x * _normal_cdf(x)


def _gelu_tanh(x: Wire) -> Wire:
    if x.graph.opset >= 20:
        return x.apply("Gelu", approximate="tanh")
    return x * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).apply("Tanh") + 1) * 0.5


def _softplus(x: Wire, beta: Wire, threshold: Wire) -> Wire:
    return (x * beta > threshold).where(x, (x * beta).apply("Softplus") / beta)


def _silu_backward(grad: Wire, x: Wire) -> Wire:
    gate = x.apply("Sigmoid")
    return grad * gate * (x * (1 - gate) + 1)


def _power_of_two(exponent: Wire) -> Wire:
    return exponent.graph.constant(2, exponent.dtype).apply("Pow", exponent)


def _shifted_right(x: Wire, places: Wire) -> Wire:
    return _floor_divide(x.to(_dtypes.int64), _power_of_two(places.to(_dtypes.int64).apply("Min", 62)))


_FORMULAS: dict[str, _Formula] = {
    **{name: _applying(op) for name, op in _SAME_IN_ONNX.items()},
    **{name: functools.partial(_rounded, op) for name, op in _ROUNDING.items()},
    "_clamp": _clamp,
    "_cube": lambda x: x * x * x,
    "_exponential_unit": lambda x, alpha, width: (x > 0).where(x, alpha * ((x / width).apply("Exp") - 1)),
    "_gelu": _gelu,
    "_gelu_tanh": _gelu_tanh,
    "_hardtanh": _clamp,
    "_leak": _leak,
    "_leak_keeping_signs": _leak,
    "_softplus": _softplus,
    "_trunc_divide": lambda a, b: _trunc(a / b),
    "add": lambda a, b, alpha=None: a + (b if alpha is None else b * alpha),
    "addcdiv": lambda x, a, b, value: x + a * value / b,
    "addcmul": lambda x, a, b, value: x + a * value * b,
    "atan2": _atan2,
    "bitwise_left_shift": lambda x, places: x * _power_of_two(places),
    "bitwise_right_shift": _shifted_right,
    "copysign": _copysign,
    "erfc": lambda x: 1 - x.apply("Erf"),
    "expm1": lambda x: x.apply("Exp") - 1,
    "floor_divide": _floor_divide,
    "fmod": _fmod,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
    "hypot": lambda a, b: (a * a + b * b).apply("Sqrt"),
    "lerp": lambda start, end, weight: start + (end - start) * weight,
    "log10": lambda x: x.apply("Log") / math.log(10),
    "log1p": lambda x: (x + 1).apply("Log"),
    "log2": lambda x: x.apply("Log") / math.log(2),
    "relu": lambda x: x.apply("Relu") if x.dtype.is_floating_point else x.apply("Max", 0),
    "remainder": _remainder,
    "rsqrt": lambda x: x.apply("Sqrt").apply("Reciprocal"),
    "silu": lambda x: x * x.apply("Sigmoid"),
    "square": lambda x: x * x,
    "trunc": _trunc,
    # A model has these if it returns a gradient, such as the forces of a potential.
    "_exponential_unit_backward": lambda grad, x, alpha, width: (x > 0).where(
        grad, grad * (x / width).apply("Exp") * alpha / width
    ),
    "_gelu_backward": lambda grad, x: grad * (_normal_cdf(x) + x * (x * x / -2).apply("Exp") / math.sqrt(math.tau)),
    "_hardswish_backward": lambda grad, x: (x > -3).where((x < 3).where(grad * (x / 3 + 0.5), grad), 0),
    "_hardtanh_backward": lambda grad, x, low, high: ((x > low) & (x < high)).where(grad, 0),
    "_relu_backward": lambda grad, result: (result > 0).where(grad, 0),
    "_sigmoid_backward": lambda grad, result: grad * (1 - result) * result,
    "_silu_backward": _silu_backward,
    "_tanh_backward": lambda grad, result: grad * (1 - result * result),
}

_COMPARISONS: dict[str, _Formula] = {
    "eq": Wire.equals,
    "ne": lambda a, b: ~a.equals(b),
    "lt": Wire.__lt__,
    "gt": Wire.__gt__,
    "le": lambda a, b: a.apply("LessOrEqual", b) if a.graph.opset >= 12 else (a < b) | a.equals(b),
    "ge": lambda a, b: a.apply("GreaterOrEqual", b) if a.graph.opset >= 12 else (a > b) | a.equals(b),
}


def _computed(formula: _Formula, graph: Builder, *operands: Wire) -> Wire:
    return formula(*(each.to(compute_dtype(graph.operand_dtype)) for each in operands))


def _compared(formula: _Formula, graph: Builder, *operands: Wire) -> Wire:
    """Halves are compared after the other operand has been rounded to their dtype."""
    rounds = graph.operand_dtype.is_floating_point
    return _computed(formula, graph, *(each.to(graph.operand_dtype) if rounds else each for each in operands))


def _logical(op: str, graph: Builder, *operands: Wire) -> Wire:
    return graph.node(op, [each.to(_dtypes.bool) for each in operands], _dtypes.bool)


def _bitwise(op: str, graph: Builder, *operands: Wire) -> Wire:
    if graph.operand_dtype == _dtypes.bool:
        return _logical(op, graph, *operands)
    return _computed(_applying(f"Bitwise{op}"), graph, *operands)


for _name, _formula in _FORMULAS.items():
    translates(_name)(functools.partial(_computed, _formula))
for _name, _formula in _COMPARISONS.items():
    translates(_name)(functools.partial(_compared, _formula))
for _name in ("and", "or", "xor", "not"):
    translates(f"logical_{_name}")(functools.partial(_logical, _name.capitalize()))
    translates("_bitwise_not" if _name == "not" else f"bitwise_{_name}")(
        functools.partial(_bitwise, _name.capitalize())
    )


@translates("_where", "_stand_in")
def _where(graph: Builder, condition: Wire, yes: Wire, no: Wire) -> Wire:
    return condition.to(_dtypes.bool).where(*(each.to(graph.operand_dtype).widened() for each in (yes, no)))

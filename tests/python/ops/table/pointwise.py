"""Ops that work element by element."""

import operator

from ..rows import INTEGERS, Named, S, given, mask, positive, row, strided, t

UNARY = (S(t(2, 3)), S(t()), S(t(0, 2)), S(strided(3, 2)))
TENSOR_PAIRS = (
    S(t(2, 3), t(2, 3)),
    S(t(2, 1, 3), t(2, 1)),
    S(t(), t(3)),
    S(t(), t()),
    S(t(0, 3), t(3)),
    S(strided(3, 2), strided(2)),
)
PAIRS = (*TENSOR_PAIRS, S(t(3), 2), S(t(3), 1.5), S(t(), True))
DIVISIONS = (
    S(t(2, 3), positive(2, 3)),
    S(t(2, 1, 3), positive(2, 1)),
    S(t(4), t(4, high=-1)),
    S(t(), positive()),
    S(t(0, 3), positive(3)),
    S(strided(3, 2), 2),
    S(t(4), -1.5),
)
TRIPLES = (S(t(2, 3), t(2, 3), positive(2, 3)), S(t(3), t(2, 1), positive()), S(strided(2, 2), t(), positive(2)))
NUMBER_FIRST = (S(2, positive(3)), S(1.5, positive()))
TIES = given([-1, 0, 0, 1, 2])


def within(low, high, samples):
    return [sample.within(low, high) for sample in samples]


def by_operator(name, *samples):
    return row(f"operator.{name}", *samples, call=lambda lib, *args: getattr(operator, name)(*args))


def unwrapped(sample):
    return sample.without("uint8", because="we compute with the negative number; PyTorch first wraps it to a byte")


def at_kink(names, *samples):
    return row(names, *samples, without=["differences"], because="there is no derivative here, only a convention")


ROWS = [
    row("neg abs sign exp expm1 sin cos atan sinh cosh erf floor ceil trunc round", *UNARY),
    row("square", *UNARY, without=["bool"], because="ours is x * x, which stays bool; PyTorch's is x ** 2"),
    row("relu tanh sigmoid silu gelu leaky_relu softplus", *UNARY),
    row("logical_not bitwise_not isnan isinf isfinite", *UNARY),
    row("sqrt rsqrt reciprocal log log1p log2 log10", *within(0.5, 4, UNARY)),
    row("asin acos tan", *within(-0.9, 0.9, UNARY)),
    row("gelu", S(t(2, 3), approximate="tanh")),
    row("leaky_relu", S(t(4), 0.3), S(t(4), -2.0)),
    row("softplus", S(t(6), 2.0, 1.0), S(t(6), beta=-0.5), S(given([-15, 12, 19, 25]))),
    row("add sub mul eq ne lt le gt ge", *PAIRS[:-1]),
    row("bitwise_and bitwise_or bitwise_xor", *TENSOR_PAIRS, S(t(3), 2)),
    row("add mul eq bitwise_and", PAIRS[-1]),
    row("maximum minimum max min atan2 logical_and logical_or logical_xor", *TENSOR_PAIRS),
    row("add sub", S(t(2, 3), t(3), alpha=2), S(t(3), t(), alpha=-0.5), S(t(3), 2, alpha=3), S(t(3), t(3), alpha=1)),
    row("div floor_divide remainder fmod", *DIVISIONS),
    *(
        row("div", S(t(2, 3), positive(3), rounding_mode=mode), unwrapped(S(t(5), -2, rounding_mode=mode)))
        for mode in (None, "floor", "trunc")
    ),
    row("pow", *within(0.5, 3, TENSOR_PAIRS), *NUMBER_FIRST),
    row("pow", *(S(t(4), power) for power in (0, 1, 2, 3, 4, 2.0, 3.0))),
    row("pow", *(S(positive(4), power) for power in (0.5, -0.5, -1, -2, 1.7))),
    row("addcmul addcdiv", *TRIPLES, S(t(3), t(3), positive(3), value=2)),
    row(
        "addcmul addcdiv",
        S(t(3), t(), positive(3), value=-0.5),
        without=INTEGERS,
        because="we refuse what PyTorch truncates",
    ),
    row("lerp", *within(-1, 1.5, TRIPLES), S(t(2, 3), t(3), 0.25), S(t(3), t(3), 0.75)),
    row("clamp_min clamp_max", *PAIRS[:-1]),
    row(
        "clamp", unwrapped(S(t(6), -1, 1)), S(t(6), min=0.5), S(t(6), max=1), S(t(4), 2, 1), S(t(), 0, 1), S(t(0), 0, 1)
    ),
    row("clamp", S(t(2, 4), t(4), t(2, 1)), S(strided(3, 2), t(2)), S(t(3), None, t(2, 3))),
    row("where", S(mask(2, 3), t(2, 3), t(3)), S(mask(3), t(), strided(2, 3)), S(mask(), t(), t())),
    row("where", S(mask(4), t(4), 2), S(mask(4), 0.5, t(4)), S(mask(4), 1, 2.5), S(mask(0), t(0), t(1))),
    row("masked_fill", S(t(2, 3), mask(3), 2), S(strided(2, 3), mask(2, 3), t()), S(t(), mask(), 1.5)),
    row("masked_fill", S(t(3), mask(2, 3), 1)),
    row(
        "masked_fill",
        S(strided(2, 3), strided(2, 3, dtype="bool"), 1),
        call=lambda lib, *args: lib.masked_fill(*args).view(-1),
    ),
    row("tril triu", S(t(3, 3)), S(t(2, 3, 2), 1), S(strided(3, 4), -1), S(t(0, 2)), S(t(2, 2), 5)),
    row("isclose", *TENSOR_PAIRS, S(t(8), t(8), 0.5, 0.25), S(TIES, TIES, equal_nan=True)),
    row("clone", *UNARY, S(t(1, 2, 2, 2), memory_format=Named("channels_last"))),
    row("contiguous", *UNARY, S(t(1, 2, 2, 2), memory_format=Named("channels_last"))),
    row("to", *(S(positive(4), Named(dtype)) for dtype in ("float64", "int32", "bool")), S(strided(2, 3), copy=True)),
    row("type_as", S(t(3), t(2, dtype="int64")), S(t(3, dtype="int8"), t(2))),
    row("copy", S(t(2, 3), t(3)), S(strided(2, 3), t()), S(t(0), t(1)), call=lambda lib, x, y: (x + y * 0).copy_(y)),
    row("fill", S(t(2, 3), 2), S(strided(2, 3), 1.5), S(t(), 1), call=lambda lib, x, value: x.clone().fill_(value)),
    row("fill", S(t(3), t()), call=lambda lib, x, value: (x * value).fill_(value)),
    row(
        "fill",
        S(t(3), t()),
        call=lambda lib, x, value: (x * value).expand(2, 3).fill_(1),
        without=["oracle's gradients"],
        because="PyTorch counts each repeat of an element as a write",
    ),
    row("zero", *UNARY, call=lambda lib, x: x.clone().zero_()),
    *(by_operator(name, S(t(2, 3), positive(3)), *NUMBER_FIRST) for name in ("add", "sub", "mul", "truediv", "lt")),
    *(by_operator(name, S(positive(3), 2), *NUMBER_FIRST) for name in ("floordiv", "mod", "pow")),
    *(by_operator(name, S(t(3), t(3)), S(1, t(3))) for name in ("and_", "or_", "xor")),
    *(by_operator(name, S(t(3))) for name in ("neg", "abs", "invert")),
    at_kink("abs sign relu leaky_relu", S(TIES)),
    at_kink("maximum minimum clamp_min clamp_max", S(TIES, given([0, 0, 1, 1, 0]))),
    at_kink("clamp", S(TIES, 0, 1), S(TIES, given([0, 0, -1, 0, 3]), given([1, 1, 0, 1, 2]))),
    at_kink("pow", S(given([0, 0, 0, 2]), given([0, 1, 2, 0])), S(TIES, 0), S(0, given([0, 1, 2]))),
]

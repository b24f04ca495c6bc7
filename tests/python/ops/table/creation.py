"""Factories and random ops."""

from ..rows import Named, S, floats_only, positive, row, strided, t

INT, DOUBLE, HALF = Named("int32"), Named("float64"), Named("float16")
SIZES = (S(2, 3), S((2, 3), dtype=DOUBLE), S(()), S(0, 2))
LIKE = (S(t(2, 3)), S(strided(2, 3), dtype=DOUBLE), S(t()), floats_only(S(t(0))))
NEW = (S(t(2), (2, 3)), S(t(), 3, dtype=INT), S(t(2), ()))
UNSET = {"without": ["elements"], "because": "the elements are not initialised"}
RANDOM = {"without": ["elements"], "because": "the generators differ; test_random.py checks the distributions"}

ROWS = [
    row("zeros ones", *SIZES, S(2, dtype=Named("bool"))),
    row("full", S((2, 3), 2), S((2,), 1.5), S((), True), S((2,), 2.5, dtype=INT), S((0,), 1, dtype=HALF)),
    row("zeros_like ones_like", *LIKE),
    row("full_like", S(t(2, 3), 2), S(strided(2, 3), 1.5), S(t(), 3, dtype=INT)),
    row("new_zeros new_ones", *NEW),
    row("new_full", S(t(2), (2, 3), 2), S(t(), (2,), 1.5, dtype=DOUBLE)),
    row("arange", S(5), S(0), S(2.5), S(1, 7, 2), S(5, -1, -2), S(0, 1, 0.1), S(3, 3), S(4, dtype=HALF)),
    row("arange", S(1, 2, 0.25, dtype=DOUBLE), S(2**53, 2**53 + 3), S(1, 5, dtype=INT)),
    row("linspace", S(0, 1, 5), S(2, -1, 4, dtype=DOUBLE), S(1, 2, 1), S(1, 2, 0), S(0, 10, 4, dtype=INT)),
    row("linspace", S(0.5, 3.7, 3, dtype=INT)),
    row("eye", S(3), S(2, 3), S(3, 1, dtype=INT), S(0)),
    row("empty", *SIZES, **UNSET),
    row("empty_like", *LIKE, **UNSET),
    row("new_empty", *NEW, **UNSET),
    row("empty_strided", S((2, 3), (1, 2)), S((), (), dtype=INT), **UNSET),
    row("rand randn", *SIZES, **RANDOM),
    row("rand_like randn_like", *LIKE, **RANDOM),
    row("randint", S(5, (2, 3)), S(-2, 5, (), dtype=INT), S(2, (3,), dtype=DOUBLE), **RANDOM),
    row("randperm", S(5), S(0), S(3, dtype=INT), **RANDOM),
    row("bernoulli", S(t(2, 3, low=0, high=1)), S(t(low=0, high=1)), **RANDOM),
    row("multinomial", S(positive(4), 2), S(positive(2, 3), 5, True), S(positive(2, 3), 1), **RANDOM),
    row("uniform_ normal_", S(t(2, 3)), S(strided(2, 3), 1, 2), S(t()), floats_only(S(t(0))), **RANDOM),
    row("bernoulli_", S(t(2, 3)), S(strided(2, 3), 0.25), S(t(2, 3), t(3, low=0, high=1, dtype="float32")), **RANDOM),
    row("dropout", S(t(2, 3)), S(strided(2, 3), 0.25), floats_only(S(t(0))), **RANDOM),
]

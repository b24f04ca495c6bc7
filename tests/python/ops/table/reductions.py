"""Ops that combine or order the elements along axes."""

from ..rows import Named, S, given, no_bool, positive, row, strided, t

ONE_AXIS = (S(t(2, 3), 1), S(t(2, 3, 2), -2), S(strided(3, 4), 0), S(t(), 0), S(t(), -1), S(t(0, 3), 1))
KEPT = (S(t(2, 3), 0, keepdim=True), S(t(), 0, keepdim=True))
WHOLE = (S(t(2, 3)), S(t()), S(strided(3, 2)))
MANY_AXES = (S(t(2, 3, 2), (0, -1)), S(strided(2, 3, 2), (2, 1), keepdim=True))
OVER_NOTHING = (S(t(0, 3), 0), S(t(2, 0), -1, keepdim=True))
EVERY_FORM = (*WHOLE, *ONE_AXIS, *KEPT, *MANY_AXES)
TIES = given([[1, 3, 3], [0, 0, 2]])
ZEROS = given([[0, 2, 3], [0, 0, 2], [1, 2, 3]])
WIDER = Named("float64")


def vector_norm(lib, *args, **kwargs):
    return lib.linalg.vector_norm(*args, **kwargs)


ROWS = [
    row("sum mean amax amin all any", *EVERY_FORM),
    row("sum mean all any prod logsumexp", *OVER_NOTHING),
    row("sum mean", S(t(2, 3), None, True), S(t(2, 3), ()), S(t(2, 3), 1, dtype=WIDER), S(t(0))),
    row("all any", S(t(2, 3), ())),
    row("sum prod", S(positive(2, 3), dtype=Named("int32"))),
    row("prod", *WHOLE, *ONE_AXIS, *KEPT, S(ZEROS, 1), S(ZEROS), S(t(5), dtype=WIDER)),
    row("logsumexp", *ONE_AXIS, *KEPT, *MANY_AXES),
    row("count_nonzero", *WHOLE, *ONE_AXIS, MANY_AXES[0], S(ZEROS, 0)),
    row("sum_to_size", S(t(2, 3), 1, 3), S(t(2, 3, 2), (3, 1)), S(t(2, 3), ()), S(t(2), 2), S(t(0, 2), 1, 2)),
    row("cumsum", *ONE_AXIS[:3], *map(no_bool, (*ONE_AXIS[3:], S(t(0, 3), 0))), S(t(4), 0, dtype=WIDER)),
    row("var std", S(t(2, 3)), *ONE_AXIS[:3], KEPT[0], *MANY_AXES, S(t(4), False), S(t(2, 3), 1, False, True)),
    row("var std", S(t(2, 4), 1, correction=2), S(t(4), correction=0.5), S(t(4), unbiased=False)),
    row("var std", S(t(2, 3), dim=1, unbiased=False), S(t(), correction=0)),
    row("norm", *WHOLE, S(t(2, 3), 1), S(t(2, 3), 2, -1, True), S(t(2, 3), dim=0), S(t(4), 3), S(t(3), dtype=WIDER)),
    row("norm", S(t(2, 3), "fro"), S(t(2, 3, 2), p="fro", dim=(0, 1))),
    row(
        "vector_norm",
        *WHOLE,
        *(S(strided(2, 3), order, -1) for order in (0, 1, 2, 3, 0.5, -1, float("inf"), -float("inf"))),
        S(t(2, 3, 2), dim=(0, 2), keepdim=True),
        S(t(0, 2), dim=0),
        call=vector_norm,
    ),
    row("max min argmax argmin", *WHOLE, *ONE_AXIS, *KEPT),
    row("argmax argmin", S(t(2, 3), keepdim=True)),
    row("sort argsort", *(S(x, dim=dim, stable=True) for x, dim in ((t(2, 4), -1), (strided(3, 2), 0), (t(), 0)))),
    row("sort argsort", S(t(5), descending=True, stable=True), S(t(0, 2)), S(t(2, 0))),
    row("topk", S(given([[1, 4, 2], [3, 0, 5]]), 2), S(given([[1, 4], [3, 0], [2, 5]]), 2, 0, False), S(t(3), 0)),
    row("topk", S(t(), 1), S(t(0, 3), 2)),
    row(
        "amax amin max min argmax argmin",
        S(TIES),
        S(TIES, 1),
        without=["differences"],
        because="a tie has no derivative, only a convention",
    ),
    row(
        "norm std",
        S(given([0, 0, 0])),
        without=["differences"],
        because="the tip of a cone has no derivative, only a convention",
    ),
]

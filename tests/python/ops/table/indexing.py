"""Ops that read and write at positions that tensors give, and subscripts."""

import numpy as np

from ..rows import S, at, below, given, mask, row, strided, t

ix = np.s_
ROW_MASK = given([True, False, True], "bool")
FULL_MASK = given([[True, False, True], [False, True, False]], "bool")
PERMUTATIONS = at([[2, 0, 1], [1, 2, 0]])

# No position repeats, so these can be written as well as read.
SUBSCRIPTS = (
    *(1, -1, ix[:], ix[...], None, (), ix[1:], ix[:, ::2], ix[5:], ix[-9:9, -2:], ix[0, 1], ix[0, 1, -1], ix[..., 1]),
    *(ix[None, :, None, 1], ix[1, ..., None], [1, 0], ix[:, [2, 0]], ix[[0, 1], :, [1, 0]], ix[0, :, [1, 0]]),
    *(at([1, -2]), at(1), at([]), ix[:, at([[0], [2]]), at([1, 0])], ix[at([1]), ..., at([0, 1])]),
    *(ix[None, at([0, 1]), 1:], ix[:, given([2, 0], "int32")], ix[at([1, 0]), None, at([0, 2])], ix[1, at([0, 2])]),
)
MASKS = (
    FULL_MASK,
    ix[:, ROW_MASK],
    ix[at([0, 1]), ROW_MASK],
    ix[FULL_MASK, 1],
    True,
    False,
    ix[:, [True, False, True]],
)
BY_MASK = {"without": ["meta", "vmap of constants"], "because": "the mask's elements decide a shape"}


def read(lib, x, subscript):
    return x[subscript]


def written(lib, x, subscript, value):
    """Writes to a copy that is batched whenever any argument is."""
    parts = [value, *(subscript if isinstance(subscript, tuple) else [subscript])]
    copy = x.clone()
    for part in filter(lib.is_tensor, parts):
        copy = copy + part.new_zeros((), dtype=x.dtype)
    copy[subscript] = value
    return copy


ROWS = [
    row("getitem", *(S(t(2, 3, 2), subscript) for subscript in SUBSCRIPTS), call=read),
    row("getitem", S(strided(3, 2), below(3, 2, 4)), S(t(), ...), S(t(), None), S(t(0, 2), ix[:, at([1])]), call=read),
    row("getitem", *(S(t(2, 3, 2), subscript) for subscript in MASKS), call=read, **BY_MASK),
    row("setitem", *(S(t(2, 3, 2), subscript, t()) for subscript in SUBSCRIPTS), call=written),
    row("setitem", *(S(strided(2, 3, 2), subscript, t()) for subscript in MASKS), call=written, **BY_MASK),
    row(
        "setitem",
        *(S(t(2, 3), 0, t(3)), S(t(2, 3), ix[:, 1:], t(1, 2, 1)), S(t(2, 3), ix[:, 0], 2), S(t(), ..., 1.5)),
        *(S(strided(2, 3), ix[:, at([2, 0])], t(2, 2)), S(t(3, 2), at([2, 0]), t(2)), S(t(3), at([1]), 2)),
        *(S(t(2, 3), mask(2, 3), 1), S(t(2, 3), mask(2, 3), t())),
        call=written,
    ),
    row("setitem", S(t(2, 3), FULL_MASK, t(3)), S(t(3, 2), ROW_MASK, t(2, 2)), call=written, **BY_MASK),
    row("gather", S(t(2, 3), 1, below(3, 2, 4)), S(strided(3, 3), -2, below(3, 2, 2)), S(t(), 0, at(0))),
    row("gather", S(t(3), 0, at(1)), S(t(), 0, at([0, 0])), S(t(2, 3), 1, below(3, 2, 0))),
    row("gather", S(t(3), 0, below(3, 4, dtype="int32"))),
    row(
        "scatter scatter_add",
        *(S(t(2, 3), 1, PERMUTATIONS, t(2, 3)), S(strided(3, 3), -2, at([[2, 0]]), strided(1, 2))),
        *(S(t(), 0, at(0), t()), S(t(3), 0, at([]), t(0)), S(t(3), 0, at(1), t())),
    ),
    row(
        "scatter scatter_add",
        S(t(2, 4), 1, PERMUTATIONS, t(3, 4)),
        without=["oracle's gradients"],
        because="PyTorch cannot differentiate a source that is larger than the index",
    ),
    row("scatter", S(t(2, 3), 1, below(3, 2, 2), 2), S(t(3), 0, at([1]), value=1.5)),
    row("scatter_add", S(t(2, 3), 1, below(3, 2, 5), t(2, 5))),
    row(
        "index_select", S(t(3, 2), 0, below(3, 4)), S(strided(2, 3), -1, at(1)), S(t(), 0, at([0])), S(t(3), 0, at([]))
    ),
    row("index_add", S(t(3, 2), 0, below(3, 4), t(4, 2)), S(strided(2, 3), -1, at([2, 0]), t(2, 2), alpha=2)),
    row("index_add", S(t(), 0, at([0]), t()), S(t(3), 0, at([]), t(0)), S(t(3), 0, at(1), t(1))),
    row("index_put", S(t(3, 2), (at([2, 0]),), t(2, 2)), S(strided(2, 3), (at([[0], [1]]), at([-1, 0])), t(2))),
    row("index_put", S(t(3, 2), (below(3, 5),), t(5, 2), True), S(t(3), (below(3, 4),), t(), accumulate=True)),
    row("index_put", S(t(2, 3), (FULL_MASK,), t(3)), S(t(3, 2), (ROW_MASK,), t(2), True), **BY_MASK),
    row(
        "nonzero_rows",
        *(S(t(2, 3)), S(t()), S(t(0, 2)), S(FULL_MASK), S(strided(3, 2), as_tuple=True), S(t(), as_tuple=True)),
        call=lambda lib, x, **options: lib.nonzero(x, **options),
        without=["meta", "vmap", "differences"],
        because="the elements decide the shape",
    ),
]

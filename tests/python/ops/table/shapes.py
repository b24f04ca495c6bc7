"""Views, and ops that join, cut and rearrange."""

from ..rows import S, row, strided, t

RESHAPES = (S(t(2, 3), (3, 2)), S(t(2, 3), (-1,)), S(t(), (1, 1)), S(t(1), ()), S(t(0, 3), (3, 0, 2)))

ROWS = [
    row("view reshape", *RESHAPES, S(strided(4, 2), (2, 2, 2))),
    row("view", S(t(2, 3), 3, -1)),
    row("reshape", S(strided(2, 3), (6,))),
    row("view_as reshape_as", S(t(2, 3), t(3, 2)), S(t(), t(1))),
    row("flatten", S(t(2, 3, 2)), S(strided(2, 3, 2), 1), S(t(2, 3, 2), 0, -2), S(t()), S(t(2, 0, 2), 1), S(t(3))),
    row("unflatten", S(t(2, 6), 1, (2, 3)), S(strided(4, 2), -2, (-1, 2)), S(t(0, 2), 0, (0, 3))),
    row("unsqueeze", S(t(2, 3), 0), S(strided(2, 3), -1), S(t(), 0), S(t(0), 1)),
    row("squeeze", S(t(1, 3, 1)), S(t(1, 3, 1), -1), S(t(1, 3), 1), S(strided(1, 2, 1), (0, 2)), S(t()), S(t(), 0)),
    row("permute", S(t(2, 3, 2), (2, 0, 1)), S(strided(2, 3), (-1, 0)), S(t(), ()), S(t(0, 2), (1, 0))),
    row("transpose", S(t(2, 3, 2), 0, -1), S(strided(2, 3), 1, 0), S(t(3), 0, 0), S(t(), 0, -1)),
    row("t", S(t(2, 3)), S(t(3)), S(t())),
    row("movedim", S(t(2, 3, 1), 0, -1), S(strided(2, 3, 2), (0, 1), (2, 0)), S(t(), 0, 0)),
    row("expand", S(t(3, 1), 3, 2), S(t(3), (2, -1)), S(t(), 2, 2), S(strided(2, 1), 2, 2, 3), S(t(1), 0), S(t(), ())),
    row("expand_as", S(t(3), t(2, 3))),
    row("detach", S(t(2, 3)), S(t()), without=["differences"], because="it hides the dependence on purpose"),
    row("narrow", S(t(4, 2), 0, 1, 2), S(strided(2, 4), -1, -3, 2), S(t(3), 0, 3, 0)),
    row("select", S(t(2, 3), 0, 1), S(strided(2, 3), -1, -2), S(t(3), 0, 2), S(t(2, 0), 0, 1)),
    row("split", S(t(5, 2), 2), S(strided(2, 4), [1, 0, 3], -1), S(t(3), 7), S(t(0, 2), 2)),
    row("split_with_sizes", S(t(5), [2, 3]), S(t(2, 3), (3,), 1)),
    row("chunk", S(t(5), 2), S(strided(2, 6), 4, -1), S(t(2), 3), S(t(0), 2)),
    row("unbind", S(t(2, 3)), S(strided(2, 3), -1), S(t(2)), S(t(0, 2)), S(t(2, 0))),
    row("slice_scatter", S(t(4, 2), t(2, 2), 0, 1, 3), S(strided(2, 5), t(2, 2), -1, -4, None, 2), S(t(2), t(2))),
    row("diagonal", S(t(3, 3)), S(strided(3, 4), 1), S(t(2, 3, 3), -1, -1, 1), S(t(2, 2), 3), S(t(0, 2))),
    row("diag_embed", S(t(3)), S(strided(2, 2), 1), S(t(2, 3), -1, 2, 0), S(t(0))),
    row("diag", S(t(3)), S(t(2), -1), S(t(3, 4), 1), S(strided(3, 2))),
    row(
        "as_strided",
        S(t(6), (2, 2), (1, 3)),
        S(t(2, 3), (3, 2), (1, 1), 1),
        S(t(4), (2, 3), (0, 1)),
        S(t(3), (), ()),
        without=["vmap of inner axes"],
        because="it reads raw memory, in which such a batch is interleaved",
    ),
    row("cat", S([t(2, 3), t(1, 3)]), S([t(2, 1), strided(2, 3), t(2, 0)], -1), S([t(3)]), S([t(0), t(2, 2)], 1)),
    row("cat", S([t(2), t(3, dtype="int32")]), S([t(0), t(0)])),
    row("stack", S([t(2, 3), strided(2, 3)]), S([t(2), t(2), t(2)], -1), S([t(), t()]), S([t(0), t(0)], 1)),
    row("repeat", S(t(2, 3), 2, 1), S(strided(2, 2), (2, 1, 2)), S(t(), 3), S(t(2), 0), S(t(), ())),
    row("flip", S(t(2, 3), (1,)), S(strided(2, 3), (0, -1)), S(t(), (0,)), S(t(0, 2), (0,)), S(t(3), ())),
    row("constant_pad_nd", S(t(2, 3), (1, 2)), S(strided(2, 3), (0, 1, 2, 0), 2), S(t(4), (-1, 2)), S(t(0), (1, 1))),
    row("pad", S(t(2, 4), (-1, -1, 1, 0), value=1), S(t(2), ())),
]

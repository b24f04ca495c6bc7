"""Matrix products."""

from ..rows import INTEGERS, S, no_bool, row, strided, t

MATRICES = (
    S(t(2, 3), t(3, 4)),
    S(strided(2, 3), strided(3, 2)),
    no_bool(S(t(0, 3), t(3, 2))),
    no_bool(S(t(2, 0), t(0, 3))),
)
BATCHES = (S(t(2, 2, 3), t(2, 3, 2)), S(strided(2, 1, 3), strided(2, 3, 2)), no_bool(S(t(0, 2, 3), t(0, 3, 1))))
VECTORS = (S(t(3), t(3)), S(strided(3), strided(3)), S(t(0), t(0)))

ROWS = [
    row("mm matmul", *MATRICES),
    row("bmm matmul", *BATCHES),
    row("dot outer matmul", *VECTORS),
    row("mv matmul", S(t(2, 3), t(3)), S(strided(3, 2), strided(2)), no_bool(S(t(2, 0), t(0)))),
    row("matmul", S(t(3), t(3, 2)), S(t(3), t(2, 3, 2)), S(t(2, 2, 3), t(3)), S(strided(2, 2, 3), t(3, 2))),
    row("matmul", S(t(2, 3), t(2, 3, 2)), S(t(2, 1, 2, 3), t(2, 3, 1)), S(t(2, 3), t(1, 1, 3, 2))),
    row("linear", S(t(2, 3), t(4, 3)), S(t(2, 3), t(4, 3), t(4)), S(strided(2, 2, 3), strided(2, 3), strided(2))),
    row(
        "linear",
        S(t(3), t(2, 3), t(2)),
        S(t(2, 3), t(3)),
        no_bool(S(t(0, 3), t(2, 3), t(2))),
        S(t(2, 0), t(3, 0), t(3)),
    ),
    row("linear", S(t(2, 3), t(2, 3), t())),
    row("addmm", S(t(4), t(2, 3), t(3, 4)), S(t(2, 2), strided(2, 3), t(3, 2)), S(t(), t(2, 0), t(0, 2))),
    row("addmm", S(t(2, 2), t(2, 3), t(3, 2), beta=2, alpha=3)),
    row("addmm", S(t(2, 1), t(2, 3), t(3, 2), beta=0.5), without=INTEGERS, because="we refuse what PyTorch truncates"),
    row("addmm", S(t(2, 2), t(2, 3), t(3, 2), beta=0, alpha=2)),
]

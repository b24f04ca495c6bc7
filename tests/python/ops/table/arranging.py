"""Ops that cut, spread, pick and build, and the products that are made of others."""

from ..rows import S, at, below, given, mask, row, strided, t

CUBE = t(2, 2, 2)
READS_VALUES = {"without": ["meta", "vmap"], "because": "the values decide the shape of the result"}
FLAGS = given([[True, False], [True, True]], "bool")


def atleast(lib, x):
    return lib.atleast_1d(x), lib.atleast_2d(x), *lib.atleast_3d(x, x)


ROWS = [
    row("tensor_split", S(t(5), 3), S(t(2, 3), (1, 5), -1)),
    row("hsplit vsplit dsplit", S(CUBE, 2), S(CUBE, [1])),
    row("hstack vstack dstack column_stack", S([t(2), t(2)]), S([t(2, 1), strided(2, 1)])),
    row("atleast", S(t()), S(t(2)), S(t(2, 2)), call=atleast),
    row("broadcast_tensors block_diag", S(t(2, 1), t(2), t())),
    row("meshgrid", S(t(2), t(3), indexing="xy"), S([t(2), t()], indexing="ij")),
    row("cartesian_prod", S(t(2), t(3))),
    row("roll", S(t(2, 3), 2), S(strided(2, 3), (-1, 4), (0, 1))),
    row("rot90", S(t(2, 3)), S(t(2, 3), -1, (1, 0)), S(t(2, 3), 2)),
    row("fliplr flipud ravel diagflat trace", S(t(2, 3))),
    row("tile", S(t(2, 2), (2,))),
    row("unfold", S(strided(5, 2), 0, 3, 2), S(t(), 0, 1, 1), call=lambda lib, x, *args: x.unfold(*args)),
    row("fill", S(t(2), 1)),
    row("select_scatter", S(t(2, 3), t(2), 1, -1)),
    row("diagonal_scatter", S(t(2, 3), t(2), 1)),
    row("tril_indices triu_indices", S(3, 4, 1)),
    row("take", S(strided(2, 3), below(6, 2, 2))),
    row("put", S(t(2, 2), at([3, -4]), t(2)), S(t(3), at([1, 1]), t(2), True)),
    row("take_along_dim", S(t(2, 3), below(3, 1, 2), 1), S(t(2, 2), below(4, 3))),
    row("masked_scatter", S(t(2, 2), mask(2), t(5))),
    row("index_fill", S(t(2, 3), 1, at([2, 2, 0]), 1), S(t(3), 0, at([-1]), t())),
    row("index_copy", S(t(2, 3), 1, at([2, 0]), t(2, 2))),
    row("repeat_interleave", S(t(2, 2), 2), S(t(2, 2), 3, 0), S(t(3), at([2, 0, 1]), output_size=3)),
    row("unravel_index", S(below(6, 4), (2, 3))),
    row("masked_select", S(t(2), FLAGS), **READS_VALUES),
    row("argwhere", S(FLAGS), **READS_VALUES),
    row("nonzero_static", S(FLAGS, size=4), S(FLAGS, size=1), **READS_VALUES),
    row("combinations", S(t(4), 3), S(t(2), 2, True)),
    row(
        "scatter_reduce",
        *(
            S(t(3, 2), 0, at([[0, 1], [0, 1], [2, 1]]), t(3, 2), how, include_self=own)
            for how, own in (("sum", False), ("prod", True), ("mean", False), ("amax", True), ("amin", False))
        ),
    ),
    row("index_reduce", S(t(3), 0, at([2, 0, 2]), t(3), "prod", include_self=False)),
    row("einsum", S("bij,jk->bki", t(2, 1, 2), t(2, 2)), S("...ii", t(2, 2, 2)), S("i,ij,j", t(2), t(2, 2), t(1))),
    row("tensordot", S(t(2, 3), t(3, 2), 1), S(t(2, 3, 1), t(3, 2, 2), ([1, 0], [0, 1]))),
    row("inner kron", S(t(2, 2), t(2))),
    row("matrix_power", S(t(2, 2, low=-1, high=1), 3), S(t(2, 1, 1), 0)),
    row("fill_diagonal_", S(t(2, 3), 1), call=lambda lib, x, value: x.clone().fill_diagonal_(value)),
    row("vdot", S(t(2), t(2))),
    row("cross linalg_cross", S(t(1, 3), t(2, 3), dim=1)),
    row("linalg_multi_dot", S([t(2), t(2, 3), t(3, 1)])),
    row("addbmm baddbmm", S(t(1, 2), t(2, 1, 2), t(2, 2, 2), beta=2, alpha=3)),
    row("addmv", S(t(1), t(2, 2), t(2)), S(t(2), t(2, 2), t(2), beta=0)),
    row("addr", S(t(2, 2), t(2), t(2), alpha=2)),
]

"""Factorisations of matrices, and what is computed from them. A sample's first input is made well-conditioned."""

from ..rows import INTEGERS, S, function_named, given, row, strided, t

NO_KERNEL = {"without": (*INTEGERS, "bool", "float16", "bfloat16"), "because": "PyTorch factorises no such dtype"}


def small(*shape):
    return t(*shape, low=-0.5, high=0.5)


def separated(lib, a):
    """Its singular values and eigenvalues are near 2, 4, 6 and so on."""
    rows, columns = a.shape[-2:]
    options = {"dtype": a.dtype, "device": a.device}
    return a + lib.eye(rows, columns, **options) * lib.arange(2, 2 * columns + 2, 2, **options)


def symmetric(lib, a):
    return separated(lib, (a + a.mT) / 2)


def needing_exchanges(lib, a):
    return separated(lib, a).flip(-2)


def rows(names, *samples, first=separated, then=lambda results: results):
    """`first` prepares the first argument, and `then` makes the results unique."""

    def calling(name):
        return lambda lib, a, *args, **kwargs: then(function_named(lib, name)(first(lib, a), *args, **kwargs))

    return [case for name in names.split() for case in row(name, *samples, call=calling(name), **NO_KERNEL)]


def squared(results):
    """The signs of vectors are arbitrary."""
    return [each * each for each in results]


def by_lu(lib, a, b, **options):
    return lib.linalg.lu_solve(*lib.linalg.lu_factor(needing_exchanges(lib, a)), b, **options)


def by_ldl(lib, a, b):
    return lib.linalg.ldl_solve(*lib.linalg.ldl_factor(symmetric(lib, a)), b)


def underived(sample):
    return sample.without("derivatives", because="it has no derivative")


def sorted_parts(values):
    return values.real.sort().values, values.imag


SQUARE, BATCH, EMPTY = S(small(3, 3)), S(strided(2, 2, 2, low=-0.5, high=0.5)), S(small(2, 0, 0))
TALL, WIDE = S(small(3, 2)), S(small(2, 2, 3))
SYSTEMS = (S(small(2, 2), small(2, 2, 3)), S(small(2, 1, 2, 2), strided(2, 2, 1, low=-1, high=1)))

ROWS = [
    rows("linalg_cholesky", SQUARE, EMPTY, S(small(2, 2, 2), upper=True), first=symmetric),
    rows("linalg_cholesky_ex cholesky", BATCH, first=symmetric),
    rows("cholesky_inverse", S(small(2, 2, 2)), first=lambda lib, a: separated(lib, a).tril()),
    row(
        "cholesky_solve",
        *SYSTEMS,
        call=lambda lib, a, b: lib.cholesky_solve(b, separated(lib, a).triu(), upper=True),
        **NO_KERNEL,
    ),
    rows(
        "linalg_solve_triangular",
        S(small(3, 3), small(3, 2), upper=True),
        S(small(2, 2), small(2, 3, 2), upper=False, left=False),
        S(small(2, 2, 2), small(2, 1), upper=False, unitriangular=True),
    ),
    row(
        "triangular_solve",
        SYSTEMS[0],
        call=lambda lib, a, b: lib.triangular_solve(b, separated(lib, a), transpose=True),
        **NO_KERNEL,
    ),
    rows("linalg_lu_factor", SQUARE, TALL, WIDE, first=needing_exchanges),
    rows("linalg_lu linalg_lu_factor_ex lu", BATCH, first=needing_exchanges),
    row(
        "lu_unpack",
        S(small(3, 2), given([3, 2], "int32")),
        **NO_KERNEL,
    ),
    row("linalg_lu_solve", *SYSTEMS, S(small(2, 2), small(3, 2), left=False), call=by_lu, **NO_KERNEL),
    row(
        "lu_solve",
        S(small(2, 1), t(2, 2, low=1, high=2), given([2, 2], "int32")),
        **NO_KERNEL,
    ),
    rows(
        "linalg_solve",
        *SYSTEMS,
        S(small(2, 2, 2), small(2, 2)),
        S(small(2, 2), small(3, 2), left=False),
        first=needing_exchanges,
    ),
    rows("linalg_solve_ex", S(small(3, 3), small(3))),
    rows("linalg_inv linalg_det linalg_slogdet", SQUARE, EMPTY, first=needing_exchanges),
    rows("linalg_inv_ex inverse det logdet slogdet", BATCH),
    rows("matrix_power", S(small(2, 2), -2)),
    rows("linalg_tensorinv", S(small(2, 2), 1), first=lambda lib, a: separated(lib, a).unsqueeze(-1)),
    rows("linalg_tensorsolve", S(small(2, 2), small(2), (0,))),
    rows("linalg_qr", SQUARE, TALL, WIDE, EMPTY),
    rows("qr", BATCH),
    rows("geqrf", underived(TALL)),
    row("linalg_householder_product orgqr", S(small(2, 3, 2), small(2, 2)), S(small(3, 2), small(1)), **NO_KERNEL),
    row(
        "ormqr",
        S(small(3, 2), small(2), small(3, 1)),
        S(small(2, 2), small(2), small(3, 2), left=False, transpose=True),
        **NO_KERNEL,
    ),
    rows("linalg_eigh", SQUARE, S(small(2, 2, 2), "U"), first=symmetric, then=squared),
    rows("linalg_eigvalsh", BATCH, EMPTY, first=symmetric),
    rows("linalg_eig", SQUARE, then=lambda pairs: (pairs[0].real.sum(), pairs[1].abs().sum(-1))),
    rows("linalg_eigvals", BATCH, then=sorted_parts),
    rows("linalg_svd", SQUARE, S(small(3, 2), False), S(small(2, 2, 3), False), then=squared),
    rows("svd", TALL, then=squared),
    rows("linalg_svdvals linalg_pinv", TALL, WIDE, EMPTY),
    rows("linalg_matrix_rank pinverse linalg_cond", TALL),
    rows("linalg_cond", S(small(2, 2, 2), 1), S(small(2, 2), "nuc")),
    rows("linalg_matrix_norm", S(small(2, 3), 2), S(small(2, 3), -2), S(small(2, 2, 3), "nuc", keepdim=True)),
    rows("linalg_lstsq", S(small(3, 2), small(3, 2), driver="gels"), then=lambda found: found[:2]),
    rows("linalg_lstsq", S(small(2, 2, 3), small(2, 2)), then=lambda found: found[::2]),
    rows("linalg_ldl_factor linalg_ldl_factor_ex", underived(BATCH), first=symmetric),
    row("linalg_ldl_solve", underived(SYSTEMS[0]), call=by_ldl, **NO_KERNEL),
    row("matrix_exp", SQUARE, S(t(2, 2, 2, low=-1, high=1)), **NO_KERNEL),
    row("linalg_vander vander", S(t(3, low=-1, high=1)), S(t(2, low=-1, high=1), N=3)),
    row("linalg_vecdot", S(t(2, 3), t(3)), S(t(2, 3), t(2, 1), dim=0)),
    row("linalg_diagonal", S(t(2, 2, 3), offset=1)),
]

"""Scans, searches, order statistics, norms and the less common distributions."""

from ..rows import Named, S, at, below, given, no_bool, positive, row, strided, t
from .arranging import READS_VALUES
from .creation import RANDOM, UNSET

DISTINCT = given([[3, 1, 4], [0, 5, 2]])
REPEATS = given([[2, 0, 2], [1, 1, 0], [2, 0, 2]], "int32")
HOLES = given([[1, float("nan"), 3], [4, 2, 0]], "float64")
SORTED = given([0, 1, 1, 2])
POINTS = given([[0.1, 2], [0.9, 0], [2, 1.2], [0.2, 1.9]], "float64")
STEPPED = {"without": ["meta", "vmap", "differences", "oracle's gradients"], "because": "it counts what it reads"}


def histogramdd(lib, *args, **kwargs):
    counts, edges = lib.histogramdd(*args, **kwargs)
    return counts, *edges


ROWS = [
    row("cumprod cummax cummin logcumsumexp", S(strided(5, 2), 0), no_bool(S(t(), 0))),
    row("cumprod", S(given([2, 0, 3, 0]), -1)),
    row("diff", S(t(2, 4), 2), S(t(2, 2), 1, 0, t(1, 2), t(1, 2))),
    row("trapezoid cumulative_trapezoid", S(t(3, 2), dx=0.5, dim=0), S(t(2, 3), t(3))),
    row("gradient", S(t(3, 2), spacing=2.0), S(t(4), spacing=[given([0, 1, 3, 4])], edge_order=2)),
    row("searchsorted", S(SORTED, t(2, 2)), S(REPEATS, below(3, 3, 2), side="right", sorter=at([[1, 0, 2]] * 3))),
    row("bucketize", S(t(4), SORTED, right=True, out_int32=True)),
    row("isin", S(t(4), t(3)), S(below(40, 9), below(40, 20), invert=True), S(2, REPEATS)),
    row(
        "unique unique_consecutive",
        *(S(REPEATS, return_inverse=True, return_counts=True, dim=dim) for dim in (None, 0)),
        **READS_VALUES,
    ),
    row("bincount", S(at([3, 0, 3])), S(at([1, 1]), t(2), 4), **STEPPED),
    row("histc", S(POINTS, 3), S(POINTS, 2, 0.5, 2), **STEPPED),
    row("histogramdd histogram_edges", S(POINTS, [2, 3], density=True), call=histogramdd, **STEPPED),
    row("histogram", S(POINTS, 3, range=(0, 1.5), weight=POINTS), **STEPPED),
    row("median nanmedian msort aminmax", S(DISTINCT)),
    row("median nanmedian mode", S(DISTINCT, 1), S(t(), 0, True)),
    row("mode", S(at([2, 1, 2, 1, 3]))),
    row("kthvalue", S(DISTINCT, 2, 0, True)),
    row("quantile nanquantile", S(t(2, 4), given([0.3, 0.9]), 1), S(t(2, 2), 0.4, interpolation="nearest")),
    row("nanmedian nansum nanmean", S(HOLES, 1)),
    row("nanquantile", S(HOLES, 0.25, 1)),
    row("var_mean std_mean", S(t(2, 3), 1), S(t(3), False)),
    row("cov", S(t(2, 3)), S(t(3), correction=2, fweights=at([1, 3, 2]), aweights=positive(3))),
    row("corrcoef", S(t(2, 4))),
    row("linalg_norm", S(t(2, 3)), S(t(3), 1), S(t(2, 3), float("inf"), keepdim=True)),
    row("linalg_matrix_norm", S(t(2, 2, 2)), S(t(2, 3), -1)),
    row("dist", S(t(2, 2), t(2), 3)),
    row("cdist", S(t(2, 2), t(3, 2), 1.0), S(t(2, 2), t(1, 2), compute_mode="use_mm_for_euclid_dist")),
    row("renorm", S(given([[3, 4], [0.5, 0.25]]), 2, 0, 1)),
    row("logspace", S(-1, 2, 4), S(0, 3, 4, 2, dtype=Named("int64"))),
    row("scalar_tensor", S(2)),
    row("empty_permuted", S((2, 3, 4), (2, 0, 1)), **UNSET),
    row("new_empty_strided", S(t(2), (2, 3), (1, 2)), **UNSET),
    row("normal", S(t(2, 1), positive(3)), S(1.0, positive(2)), S(0, 1, (2,)), **RANDOM),
    row("poisson", S(positive(3)), **RANDOM),
    row("standard_gamma", S(positive(3)), call=lambda lib, x: lib._standard_gamma(x), **RANDOM),
    row("exponential_ cauchy_ log_normal_ random_", S(strided(2, 3)), **RANDOM),
    row("geometric_", S(t(3), 0.5), **RANDOM),
    row("randint_like", S(t(3), 2), S(t(3), 0, 2, dtype=Named("int32")), **RANDOM),
]

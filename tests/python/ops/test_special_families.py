"""Bessel and Airy functions, orthogonal polynomials and zeta, over the whole range of each method, against SciPy."""

import math

import numpy as np
import pytest
import scipy.special
from side_by_side import agrees, fails_alike

import pullback

POSITIVE = np.concatenate([np.geomspace(1e-300, 0.1, 30), np.linspace(0.1, 30, 600), np.geomspace(30, 600, 30)])
BOTH_SIGNS = np.concatenate([-POSITIVE, [0], POSITIVE])


def ours(name, *arguments):
    return getattr(pullback.special, name)(
        *(pullback.tensor(each, dtype=pullback.float64) for each in arguments)
    ).numpy()


@pytest.mark.parametrize(
    ("name", "theirs", "points"),
    [
        ("i0e", "i0e", BOTH_SIGNS),
        ("i1e", "i1e", BOTH_SIGNS),
        ("modified_bessel_k0", "k0", POSITIVE),
        ("modified_bessel_k1", "k1", POSITIVE),
        ("scaled_modified_bessel_k0", "k0e", POSITIVE),
        ("scaled_modified_bessel_k1", "k1e", POSITIVE),
    ],
)
def test_modified_bessel_functions_are_right_to_rounding(name, theirs, points):
    np.testing.assert_allclose(ours(name, points), getattr(scipy.special, theirs)(points), 1e-14)


def test_the_airy_function_is_right_where_it_decays_and_where_it_oscillates():
    decaying = POSITIVE[POSITIVE < 100]
    np.testing.assert_allclose(ours("airy_ai", decaying), scipy.special.airy(decaying)[0], 1e-12)
    np.testing.assert_allclose(ours("airy_ai", -decaying), scipy.special.airy(-decaying)[0], 0, 1e-13)


def test_poles_and_the_edges_of_domains_follow_the_oracle():
    names = ["i0e", "i1e", "modified_bessel_k0", "modified_bessel_k1", "scaled_modified_bessel_k1"]
    points = [-math.inf, -1, 0, math.inf, math.nan]
    agrees(lambda lib: [getattr(lib.special, name)(lib.tensor(points, dtype=lib.float64)) for name in names])


@pytest.mark.parametrize("kind", "tuvw")
def test_chebyshev_polynomials_of_high_degree_keep_their_recurrence(kind):
    x = np.array([-1.2, -1, -0.7, 0, 0.3, 1, 1.01])[:, None]
    table = ours(f"chebyshev_polynomial_{kind}", x, np.arange(70))
    np.testing.assert_allclose(table[:, 2:], 2 * x * table[:, 1:-1] - table[:, :-2], 1e-11, 1e-11)


def test_zeta_follows_the_oracle_inside_and_outside_its_domain():
    def scenario(lib):
        points = lib.tensor([-2, -1.5, 0, 0.01, 1, 1.001, 2, 2.5, 3, 40, 300], dtype=lib.float64)
        return lib.special.zeta(points[:, None], points)

    agrees(scenario)
    fails_alike(lambda lib: lib.special.zeta(lib.full((), 2.0, requires_grad=True), 1.0).backward(), "no derivative")

"""Sobol's sequence."""

import sys

import pytest
from side_by_side import agrees, fails_alike

import pullback
from pullback.quasirandom import SobolEngine


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dimension", [1, 7, 1200])
def test_unscrambled_points_are_the_oracles(dimension):
    def scenario(lib):
        engine = lib.quasirandom.SobolEngine(dimension)
        drawn = [engine.draw(5), engine.fast_forward(100).draw(), engine.num_generated]
        return drawn, engine.reset().draw_base2(3, dtype=lib.float64), repr(engine)

    agrees(scenario)


def test_scrambled_points_stay_balanced_and_follow_their_seed():
    points = SobolEngine(3, scramble=True, seed=1).draw(64, dtype=pullback.float64)
    assert (points * 64).floor().sort(0).values.T.tolist() == [list(range(64))] * 3
    assert points.equal(SobolEngine(3, True, 1).draw(64, dtype=pullback.float64))
    assert not points.equal(SobolEngine(3, True, 2).draw(64, dtype=pullback.float64))


def test_without_a_seed_the_scrambling_follows_the_global_generator():
    pullback.manual_seed(3)
    first, second = (SobolEngine(2, True).draw(4) for _ in range(2))
    pullback.manual_seed(3)
    assert SobolEngine(2, True).draw(4).equal(first) and not first.equal(second)


def test_bad_requests_are_refused():
    fails_alike(lambda lib: lib.quasirandom.SobolEngine(0), "dimension")
    fails_alike(lambda lib: lib.quasirandom.SobolEngine(2).fast_forward(3).draw_base2(2), "power of two")


def test_without_scipy_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.stats", None)
    with pytest.raises(ImportError, match="pip install"):
        SobolEngine(2)

"""The random ops: their distributions, their seeding, and their independence of the thread count."""

import itertools
import math

import numpy as np
import pytest

import pullback as pb
from pullback.nn import functional as F

from .rows import FLOATS

N = 100_000
WEIGHTS = [0.1, 0.0, 0.6, 0.3]
DRAWS = {
    "rand": lambda **options: pb.rand(N, **options),
    "randn": lambda **options: pb.randn(N, **options),
    "randint": lambda **options: pb.randint(-3, 1000, (N,), **options),
    "randperm": lambda **options: pb.randperm(N, **options),
    "bernoulli": lambda **options: pb.bernoulli(pb.full((N,), 0.3), **options),
    "bernoulli_": lambda **options: pb.empty(N).bernoulli_(0.3, **options),
    "uniform_": lambda **options: pb.empty(N).uniform_(-1, 2, **options),
    "normal_": lambda **options: pb.empty(N).normal_(1, 2, **options),
    "multinomial": lambda **options: pb.multinomial(pb.tensor(WEIGHTS), N, True, **options),
}


@pytest.fixture(autouse=True)
def seeded():
    with pb.random.fork_rng():
        pb.manual_seed(0)
        yield


def assert_distributed_as(draws, cdf):
    """Kolmogorov and Smirnov's test at a level of 1e-5."""
    probabilities = np.vectorize(cdf)(np.sort(draws.double().numpy()))
    assert np.abs(probabilities - (np.arange(N) + 0.5) / N).max() < 2.5 / math.sqrt(N)


def assert_frequencies(draws, probabilities):
    """Each count is within five standard deviations."""
    p = np.array(probabilities)
    counts = np.bincount(draws.long().numpy(), minlength=len(p))
    assert (np.abs(counts - len(draws) * p) <= 5 * np.sqrt(len(draws) * p * (1 - p))).all()


@pytest.mark.parametrize("dtype", [pb.float32, pb.float64], ids=str)
def test_real_draws_follow_their_distributions(dtype):
    assert_distributed_as(pb.rand(N, dtype=dtype), lambda x: x)
    assert_distributed_as(pb.empty(N, dtype=dtype).uniform_(-1, 3), lambda x: (x + 1) / 4)
    assert_distributed_as(pb.randn(N, dtype=dtype), lambda x: math.erfc(-x / math.sqrt(2)) / 2)
    assert_distributed_as(pb.empty(N, dtype=dtype).normal_(1, 2), lambda x: math.erfc((1 - x) / math.sqrt(8)) / 2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_draws_stay_below_the_upper_bound(dtype):
    for low, high in ((0, 1), (1, 2), (-3, -2), (1000, 1024)):
        draws = pb.empty(N, dtype=getattr(pb, dtype)).uniform_(low, high)
        assert low <= draws.min().item() and draws.max().item() < high


def test_discrete_draws_have_their_frequencies():
    assert_frequencies(pb.randint(-2, 5, (N,)) + 2, [1 / 7] * 7)
    assert_frequencies(DRAWS["bernoulli"](), [0.7, 0.3])
    assert_frequencies(DRAWS["bernoulli_"](), [0.7, 0.3])
    assert_frequencies(DRAWS["multinomial"](), WEIGHTS)


def test_every_permutation_is_equally_likely():
    orders = list(itertools.permutations(range(3)))
    assert_frequencies(pb.tensor([orders.index(tuple(pb.randperm(3).tolist())) for _ in range(3000)]), [1 / 6] * 6)


def test_multinomial_without_replacement_draws_from_what_is_left():
    first, second = pb.multinomial(pb.tensor(WEIGHTS).expand(N, -1), 2).unbind(1)
    pairs = [a * b / (1 - a) * (i != j) for i, a in enumerate(WEIGHTS) for j, b in enumerate(WEIGHTS)]
    assert_frequencies(first * 4 + second, pairs)


def test_dropout_scales_what_it_keeps_and_passes_gradients_the_same_way():
    x = pb.ones(N, requires_grad=True)
    y = F.dropout(x, 0.75)
    assert set(y.tolist()) == {0, 4}
    assert_frequencies(y.detach() / 4, [0.75, 0.25])
    assert pb.equal(pb.autograd.grad(y.sum(), x)[0], y)


def test_neighbours_and_successive_draws_are_uncorrelated():
    a, b = pb.randn(N).numpy(), pb.randn(N).numpy()
    for x, y in ((a, b), *((a[lag:], a[:-lag]) for lag in (1, 2, 4, 8, 16))):
        assert abs(np.corrcoef(x, y)[0, 1]) < 5 / math.sqrt(N)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
class TestSeeding:
    def test_the_seed_decides_the_draws(self, draw):
        first, second = draw(), draw()
        pb.manual_seed(0)
        assert pb.equal(draw(), first) and not pb.equal(first, second)
        pb.manual_seed(1)
        assert not pb.equal(draw(), first)

    def test_a_generator_leaves_the_default_one_alone(self, draw):
        assert pb.equal(draw(generator=pb.Generator().manual_seed(0)), draw())

    def test_the_thread_count_changes_nothing(self, draw):
        threads = pb.get_num_threads()
        try:
            results = []
            for count in (1, 3):
                pb.set_num_threads(count)
                results.append(draw(generator=pb.Generator()))
        finally:
            pb.set_num_threads(threads)
        assert pb.equal(*results)


@pytest.mark.parametrize(
    "draw", [pb.rand_like, F.dropout, pb.bernoulli, lambda x: x.clone().normal_(), lambda x: x.multinomial(8)]
)
def test_vmap_draws_as_its_randomness_says(draw):
    x = pb.full((2, 64), 0.5)
    assert pb.equal(*pb.vmap(draw, randomness="same")(x))
    assert not pb.equal(*pb.vmap(draw, randomness="different")(x))
    with pytest.raises(RuntimeError, match="randomness"):
        pb.vmap(draw)(x)

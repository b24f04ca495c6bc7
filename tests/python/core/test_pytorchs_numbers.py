"""With the engine "pytorch", a seed gives PyTorch's numbers, and leaves PyTorch's state."""

import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

import pullback
from pullback.utils._python_dispatch import TorchDispatchMode

FLOATS = ["float32", "float64", "float16", "bfloat16"]


@pytest.fixture(autouse=True)
def pytorchs_engine():
    with pullback.random.fork_rng():
        pullback.random.set_engine("pytorch")
        yield


def numbers(value):
    if isinstance(value, tuple | list):
        return [number for each in value for number in numbers(each)]
    if not hasattr(value, "dtype"):
        return [value]
    return value.detach().flatten().tolist()


def assert_same_stream(program, tolerance=2e-6):
    results = []
    for lib in (pullback, torch):
        lib.manual_seed(2**40 + 7)
        results.append((numbers([program(lib), program(lib)]), bytes(lib.get_rng_state().tolist())))
    (ours, our_state), (theirs, their_state) = results
    if tolerance:
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    else:
        assert ours == theirs
    assert our_state == their_state


def permuted(lib, dtype=None):
    return lib.full((3, 5, 4), 0.3, dtype=dtype).permute(1, 2, 0)


EXACT = {
    "rand": lambda lib, t: lib.rand(700, dtype=t),
    "uniform_": lambda lib, t: permuted(lib, t).uniform_(-0.37, 1.1),
    "uniform_ with gaps": lambda lib, t: permuted(lib, t)[::2].uniform_(),
    "rand_like": lambda lib, t: lib.rand_like(permuted(lib, t)),
    "bernoulli": lambda lib, t: (lib.bernoulli(permuted(lib, t)), lib.bernoulli(permuted(lib, t), 0.6)),
    "bernoulli_": lambda lib, t: (permuted(lib, t).bernoulli_(0.7), permuted(lib).bernoulli_(permuted(lib, t)[0])),
    "random_": lambda lib, t: (permuted(lib, t).random_(), permuted(lib, t).random_(3, 50)),
    "one sample": lambda lib, t: lib.multinomial(lib.arange(24, dtype=t).view(4, 6), 1, True),
    "without replacement": lambda lib, t: lib.multinomial(lib.arange(1, 25, dtype=t).view(6, 4).T, 3),
    "with replacement": lambda lib, t: lib.multinomial(lib.tensor([[1, 0, 2, 1], [4, 2, 1, 1]], dtype=t), 30, True),
}
CLOSE = {
    "randn": lambda lib, t: [lib.randn(count, dtype=t) for count in (0, 1, 15, 16, 3, 40, 64)],
    "randn_like": lambda lib, t: (lib.randn_like(permuted(lib, t)), lib.randn_like(lib.ones(9, 8, dtype=t)[::2])),
    "normal_": lambda lib, t: [each.normal_(1, 0.5) for each in (permuted(lib, t), lib.ones(33, dtype=t))],
    "normal_ with gaps": lambda lib, t: lib.ones(9, 8, dtype=t)[::2].normal_(),
    "normal": lambda lib, t: (lib.normal(lib.ones(20, dtype=t), 0.5), lib.normal(1.0, 0.5, (20,), dtype=t)),
    "exponential_": lambda lib, t: permuted(lib, t).exponential_(2),
    "cauchy_": lambda lib, t: permuted(lib, t).cauchy_(),
    "geometric_": lambda lib, t: permuted(lib, t).geometric_(0.3),
    "log_normal_": lambda lib, t: lib.ones(21, dtype=t).log_normal_(0, 0.5),
    "dropout": lambda lib, t: lib.nn.functional.dropout(permuted(lib, t), 0.3),
    "dropout1d": lambda lib, t: lib.nn.functional.dropout1d(permuted(lib, t), 0.3),
    "alpha_dropout": lambda lib, t: lib.nn.functional.alpha_dropout(permuted(lib, t), 0.3, True),
    "gumbel_softmax": lambda lib, t: lib.nn.functional.gumbel_softmax(permuted(lib, t)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [*EXACT, *CLOSE])
def test_draws_of_floats(name, dtype):
    tolerance = 0 if name in EXACT else 16 * torch.finfo(getattr(torch, dtype)).eps
    assert_same_stream(lambda lib: (EXACT | CLOSE)[name](lib, getattr(lib, dtype)), tolerance)


def test_draws_of_complex_numbers():
    assert_same_stream(lambda lib: [lib.view_as_real(f(11, dtype=lib.complex64)) for f in (lib.rand, lib.randn)])


def test_draws_of_integers():
    def program(lib):
        spans = [lib.randint(-3, span - 3, (9,)) for span in (1, 10, 2**28 - 1, 2**28, 2**40, 2**63)]
        whole = [lib.empty(5, dtype=each).random_() for each in (lib.bool, lib.int8, lib.uint8, lib.int32, lib.int64)]
        orders = [lib.randperm(count) for count in (0, 1, 2, 700)]
        return spans, whole, orders, lib.randint_like(permuted(lib, lib.int32), 9), lib.randperm(9, dtype=lib.float32)

    assert_same_stream(program, 0)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, ()) for name in ("kaiming_uniform_", "kaiming_normal_", "xavier_uniform_", "xavier_normal_")),
        *(("trunc_normal_", each) for each in [(0, 0.02), (1, 2, -2, 4), (0, 1, -0.4, 0.4), (0, 1, -0.38, 0.38)]),
        *(("trunc_normal_", each) for each in [(1, 2, 4, 7), (0, 1, -3, -2)]),
        ("orthogonal_", (2,)),
        ("sparse_", (0.4,)),
    ],
)
def test_initialisers(name, arguments):
    shapes = [(6, 6), (3, 9), (9, 3)]
    assert_same_stream(lambda lib: [getattr(lib.nn.init, name)(lib.empty(each), *arguments) for each in shapes], 1e-5)


def test_a_truncated_normal_far_in_the_tail_is_drawn_without_waiting():
    assert 10 <= pullback.nn.init.trunc_normal_(pullback.empty(50), a=10, b=1e9).min() < 11


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.Sequential(nn.Conv1d(5, 6, 1), nn.ConvTranspose1d(6, 2, 3), nn.Dropout(), nn.LazyLinear(3)),
        lambda nn: nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Dropout()),
        lambda nn: nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2, enable_nested_tensor=False),
        lambda nn: nn.LSTM(8, 4, 2, dropout=0.5, batch_first=True, bidirectional=True),
        lambda nn: nn.GRU(8, 4, 2, dropout=0.5),
    ],
)
def test_layers_start_and_drop_alike(make):
    assert_same_stream(lambda lib: make(lib.nn)(lib.randn(3, 5, 8)), 2e-5)


def test_layers_of_several_inputs_start_and_drop_alike():
    def program(lib):
        x = lib.nn.Embedding(9, 8, padding_idx=0)(lib.randint(9, (3, 5)))
        heads = lib.randn(2, 4, 5, 8)
        attend = lib.nn.functional.scaled_dot_product_attention
        return (
            lib.nn.Transformer(8, 2, 1, 1, 16, batch_first=True)(x, x),
            lib.nn.MultiheadAttention(8, 2, 0.2, add_bias_kv=True)(x, x, x),
            lib.nn.Bilinear(8, 8, 2)(x, x),
            attend(heads, heads[:, :2], heads[:, 2:], dropout_p=0.3, is_causal=True, enable_gqa=True),
        )

    assert_same_stream(program, 2e-5)


def test_common_distributions():
    def program(lib):
        d, p = lib.distributions, lib.full((20,), 0.3)
        families = [d.Normal(p, p), d.Uniform(p, 1), d.Bernoulli(p), d.Categorical(p.view(4, 5))]
        return [(each.sample(), each.sample((3,))) for each in families], d.Normal(p, p).rsample()

    assert_same_stream(program)


class Augmented:
    def __init__(self, lib):
        self.lib = lib

    def __len__(self):
        return 6

    def __getitem__(self, index):
        in_worker = self.lib.utils.data.get_worker_info() is not None
        return index + self.lib.rand(1).item() + in_worker * (random.random() + np.random.rand())


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}], ids=str)
def test_loaders_shuffle_and_seed_their_workers_alike(options, own_generator):
    def program(lib):
        generator = lib.Generator().manual_seed(3) if own_generator else None
        loader = lib.utils.data.DataLoader(Augmented(lib), 2, shuffle=True, generator=generator, **options)
        return [*loader, *loader]

    assert_same_stream(program, 0)


def test_samplers():
    def program(lib):
        data, shared = lib.utils.data, lib.Generator()
        samplers = [
            data.RandomSampler(range(5), True, 70),
            data.RandomSampler(range(5), False, 7, shared),
            data.RandomSampler(range(5), True, 40, shared),
            data.WeightedRandomSampler([1, 2, 3], 9),
            data.SubsetRandomSampler([4, 5, 6, 7]),
            data.DistributedSampler(range(9), 2, 1, seed=5),
            data.random_split(range(9), [4, 5])[0],
        ]
        return [list(each) for each in samplers]

    assert_same_stream(program, 0)


def test_loading_a_state_switches_to_its_engine():
    pullback.random.set_engine("philox")
    philox = pullback.get_rng_state()
    torch.manual_seed(5)
    torch.randn(3)  # It leaves half of a pair.
    state = pullback.from_numpy(torch.get_rng_state().numpy())
    own = pickle.loads(pickle.dumps(pullback.Generator().set_state(state)))
    assert pullback.random.get_engine() == "philox" and own.get_state().equal(state) and own.initial_seed() == 5
    pullback.set_rng_state(state)
    assert pullback.random.get_engine() == "pytorch"
    assert pullback.randn(3).tolist() == pullback.randn(3, generator=own).tolist() == torch.randn(3).tolist()
    pullback.set_rng_state(philox)
    assert pullback.random.get_engine() == "philox" and pullback.get_rng_state().equal(philox)


def noisy(lib, generator=None):
    return lambda x: (lib.nn.functional.dropout(x, 0.4) * lib.randn(x.shape, generator=generator)).sin()


def steps(lib, function):
    x = lib.linspace(0, 1, 20, requires_grad=True)
    for _ in range(3):
        y = function(x)
        between = lib.rand(1)
        y.sum().backward()
    return y, between, x.grad


def test_compiled_code_draws_as_eager_code_does():
    def program(lib):
        def function(x):
            lib.rand(3)  # Unused, but it still moves the stream on.
            return noisy(lib)(x)

        return steps(lib, lib.compile(function, fullgraph=True) if lib is pullback else function)

    assert_same_stream(program, 1e-5)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("kind", ["plain", "own generator", "nested", "compiled"])
def test_checkpoints_repeat_the_draws(kind, reentrant):
    def program(lib):
        inner = noisy(lib, lib.Generator().manual_seed(1) if kind == "own generator" else None)
        if lib is torch:
            return steps(lib, lambda x: inner(inner(x)))

        def checkpointed(function):
            return lambda x: lib.utils.checkpoint.checkpoint(function, x, use_reentrant=reentrant)

        second = checkpointed(inner) if kind == "nested" else inner
        whole = checkpointed(lambda x: second(inner(x)))
        return steps(lib, lib.compile(whole) if kind == "compiled" else whole)

    assert_same_stream(program, 1e-5)


def test_fork_rng_vmap_and_the_meta_device():
    def program(lib):
        with lib.random.fork_rng():
            forked = lib.rand(3)
        lib.empty(5, device="meta").normal_()
        draw, x = (lambda row: (row + lib.rand(4), lib.randperm(4))), lib.zeros(3, 4)
        same = lib.vmap(draw, randomness="same", chunk_size=2)(x)
        return forked, same, lib.vmap(draw, randomness="different")(x)

    assert_same_stream(program)
    with pytest.raises(RuntimeError, match="randomness"):
        pullback.vmap(lambda x: x + pullback.rand(1))(pullback.ones(2))


def test_a_mode_can_pass_a_draw_on():
    class Passing(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            return op(*args, **(kwargs or {}))

    def program(lib):
        with Passing():
            return lib.rand(3), lib.randn(3, generator=lib.Generator())

    assert_same_stream(program)


def test_an_exported_program_draws_anew_and_follows_the_seed():
    x = pullback.ones(200)
    exported = pullback.export.export(pullback.nn.Dropout(), (x,)).module()
    assert pullback.random.get_engine() == "pytorch"
    pullback.manual_seed(0)
    first, second = exported(x), exported(x)
    pullback.manual_seed(0)
    assert exported(x).equal(first) and not second.equal(first)


def test_the_environment_chooses_the_engine():
    def output(engine):
        command = [sys.executable, "-c", "import pullback as p; p.manual_seed(1); print(p.rand(2).tolist())"]
        environment = os.environ | {"PULLBACK_RANDOM": engine}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    assert output("pytorch").stdout == f"{torch.rand(2, generator=torch.Generator().manual_seed(1)).tolist()}\n"
    assert "must be 'philox' or 'pytorch', got 'mt'" in output("mt").stderr
    with pytest.raises(ValueError, match="'mt'"):
        pullback.random.set_engine("mt")

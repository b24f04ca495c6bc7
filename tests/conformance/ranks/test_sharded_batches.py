"""Random and spatial ops do the work of this rank's part, and no more."""

import pytest
import torch
import torch.nn.functional as F
from dtensor_support import P, R, S0, S1, S2, close, grid, mesh, rank, spread  # noqa: F401
from torch.utils._python_dispatch import TorchDispatchMode

DRAWS = {
    "rand_like": torch.rand_like,
    "randn_like": torch.randn_like,
    "doubles": lambda x: torch.randn_like(x, dtype=torch.float64),
    "halves": lambda x: torch.rand_like(x, dtype=torch.bfloat16),
    "complex": lambda x: torch.randn_like(x, dtype=torch.complex64),
    "randint_like": lambda x: torch.randint_like(x, -5, 1000),
    "uniform_": lambda x: x.uniform_(-2, 3),
    "normal_": lambda x: x.normal_(1, 2),
    "exponential_": lambda x: x.exponential_(),
    "log_normal_": lambda x: x.log_normal_(),
    "random_": lambda x: x.random_(7),
    "bernoulli_": lambda x: x.bernoulli_(0.3),
    "bernoulli": torch.bernoulli,
    "normal": lambda x: torch.normal(x, 2.0),
    "poisson": torch.poisson,
    "dropout": F.dropout,
    "alpha_dropout": lambda x: F.alpha_dropout(x, training=True),
    "rrelu": lambda x: F.rrelu(x - 1, training=True),
    "compiled": torch.compile(F.dropout),
}


@pytest.mark.ranks(4)
@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("placements", [[S0, S0], [S0, S2], [S2, S1], [R, S1]], ids=str)
def test_a_sharded_draw_has_the_numbers_of_one_process(grid, name, placements):
    x = torch.rand(3, 7, 1031)
    results = []
    for each in spread(x, grid, placements), x:
        torch.manual_seed(5)
        results.append((DRAWS[name](each), torch.rand(2)))
    assert results[0][0].placements == tuple(placements)
    assert torch.equal(results[0][0].full_tensor(), results[1][0]) and torch.equal(results[0][1], results[1][1])


class LargestPlainResult(TorchDispatchMode):
    largest = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if type(result) is torch.Tensor:
            self.largest = max(self.largest, result.untyped_storage().nbytes() // result.element_size())
        return result


@pytest.mark.ranks(2)
@pytest.mark.parametrize("name", [name for name in DRAWS if name not in ("complex", "compiled")])
def test_a_rank_draws_only_its_own_part(mesh, name):
    x = spread(torch.rand(8, 50), mesh, S1)
    with LargestPlainResult() as seen:
        DRAWS[name](x)
    assert seen.largest == x.numel() // 2


def weights(*shapes):
    return [torch.randn(shape) for shape in shapes]


LAYERS = {
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=2), [(6, 2, 3, 3), (6,)]),
    "conv1d": (lambda x, w: F.conv1d(x.flatten(2), w), [(3, 4, 2)]),
    "conv_transpose2d": (lambda x, w, b: F.conv_transpose2d(x, w, b, 2), [(4, 3, 2, 2), (3,)]),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [(4,), (4,)]),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), [(4,), (4,)]),
    "instance_norm": (F.instance_norm, []),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1), []),
    "max_pool1d": (lambda x: F.max_pool1d(x.flatten(2), 2), []),
    "max_pool3d": (lambda x: F.max_pool3d(x.unflatten(1, (2, 2)), 2), []),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 2), []),
    "avg_pool3d": (lambda x: F.avg_pool3d(x.unflatten(1, (2, 2)), 2), []),
    "adaptive_avg_pool2d": (lambda x: F.adaptive_avg_pool2d(x, 4), []),
    "adaptive_max_pool2d": (lambda x: F.adaptive_max_pool2d(x, 4), []),
}


@pytest.mark.ranks(3)
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("batch", [2, 7])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_spatial_layer_keeps_its_batch_sharded(mesh, name, batch, layout):
    layer, shapes = LAYERS[name]
    plain = weights((batch, 4, 6, 6), *shapes)
    placed = [spread(each, mesh, R if i else S0).requires_grad_() for i, each in enumerate(plain)]
    expected = layer(plain[0].requires_grad_(), *(each.requires_grad_() for each in plain[1:]))
    seed = torch.randn_like(expected)
    result = layer(placed[0].contiguous(memory_format=layout), *placed[1:])
    grads = torch.autograd.grad(result, placed, spread(seed, mesh, S0))
    close([each.full_tensor() for each in (result, *grads)], [expected, *torch.autograd.grad(expected, plain, seed)])
    assert result.placements == grads[0].placements == (S0,)


@pytest.mark.ranks(2)
def test_running_statistics_are_those_of_the_whole_batch(mesh):
    x, statistics = torch.randn(5, 3, 4) * 2 + 100, [torch.zeros(3), torch.ones(3)]
    placed = [spread(each, mesh, R) for each in statistics]
    F.batch_norm(spread(x, mesh, S0), *placed, training=True)
    F.batch_norm(x, *statistics, training=True)
    close([each.to_local() for each in placed], statistics)

"""`fully_shard` with a `MixedPrecisionPolicy`."""

import copy

import pytest
import torch
from dtensor_support import mesh, rank, whole  # noqa: F401
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.ranks(2)
HALF, FULL = torch.bfloat16, torch.float32


def sharded(model, mesh, **policy):
    for part in (*model.children(), model):
        fully_shard(part, mesh=mesh, mp_policy=MixedPrecisionPolicy(**policy))
    return model


def scale(mesh, value=1.0, **policy):
    """Its weight's gradient is its input."""
    layer = nn.Linear(1, 2, bias=False)
    nn.init.constant_(layer.weight, value)
    return sharded(layer, mesh, **policy)


class Recomputed(nn.Sequential):
    def forward(self, x):
        for layer in self:
            x = checkpoint(layer, x, use_reentrant=False)
        return x


@pytest.mark.parametrize("kind", [nn.Sequential, Recomputed])
def test_the_model_runs_in_halves_and_the_shards_stay_full(mesh, rank, kind):
    model, x = kind(nn.Linear(4, 5), nn.LayerNorm(5), nn.Linear(5, 3)), torch.randn(2, 3, 4)
    halves, original = copy.deepcopy(model).to(HALF), copy.deepcopy(model.state_dict())
    y = sharded(model, mesh, param_dtype=HALF, reduce_dtype=FULL)(x[rank])
    y.square().sum().backward()
    by_rank = [torch.autograd.grad(halves(each.to(HALF)).square().sum(), list(halves.parameters())) for each in x]
    grads, state = [whole(each.grad) for each in model.parameters()], {k: whole(v) for k, v in model.state_dict().items()}
    assert_close(y, halves(x[rank].to(HALF)))
    assert_close(grads, [(a.float() + b.float()) / 2 for a, b in zip(*by_rank)])
    assert_close(state, original, rtol=0, atol=0)


@pytest.mark.parametrize(
    "policy, expected",
    [
        ({"param_dtype": HALF, "reduce_dtype": FULL}, 256.5),
        ({"param_dtype": HALF}, 256),
        ({"reduce_dtype": HALF}, 256),
        ({}, 256.5),
    ],
)
def test_gradients_are_averaged_in_the_reduce_dtype(mesh, rank, policy, expected):
    layer = scale(mesh, **policy)
    layer(torch.tensor([[512.0, 1.0][rank]])).sum().backward()
    assert_close(whole(layer.weight.grad), torch.full((2, 1), float(expected)), rtol=0, atol=0)


def test_unsynchronised_gradients_accumulate_in_the_reduce_dtype(mesh):
    layer = scale(mesh, param_dtype=HALF, reduce_dtype=FULL)
    for step, x in enumerate([512.0, 1.0, 1.0]):
        layer.set_requires_gradient_sync(step == 2)
        layer(torch.tensor([x])).sum().backward()
    assert whole(layer.weight.grad).tolist() == [[514]] * 2


@pytest.mark.beyond_pytorch("it keeps what has not been reduced")
def test_zero_grad_drops_what_has_accumulated(mesh):
    layer = scale(mesh, param_dtype=HALF, reduce_dtype=FULL)
    optimizer = torch.optim.SGD(layer.parameters())
    for syncs in (False, True):
        optimizer.zero_grad()
        layer.set_requires_gradient_sync(syncs)
        layer(torch.ones(1)).sum().backward()
    assert whole(layer.weight.grad).tolist() == [[1]] * 2


def test_steps_too_small_for_halves_add_up(mesh):
    layer = scale(mesh, param_dtype=HALF)
    optimizer = torch.optim.SGD(layer.parameters(), lr=2**-12)
    for _ in range(16):
        optimizer.zero_grad()
        layer(torch.ones(1)).sum().backward()
        optimizer.step()
    assert layer(torch.ones(1)).tolist() == [1 - 2**-8] * 2


def test_floating_inputs_and_outputs_are_converted_at_any_depth(mesh):
    class Nested(nn.Linear):
        def forward(self, pair, *, extra):
            return {"seen": [each.dtype for each in (*pair, extra["x"])], "results": (super().forward(pair[0]), pair[1])}

    x, ids = torch.ones(2, requires_grad=True), torch.arange(2)
    out = sharded(Nested(2, 2), mesh, param_dtype=HALF, output_dtype=torch.float64)((x, ids), extra={"x": x})
    out["results"][0].sum().backward()
    assert out["seen"] == [HALF, torch.int64, HALF] and x.grad.dtype == FULL
    assert [each.dtype for each in out["results"]] == [torch.float64, torch.int64]
    kept = sharded(Nested(2, 2), mesh, param_dtype=HALF, cast_forward_inputs=False)((x.to(HALF), ids), extra={"x": x})
    assert kept["seen"] == [HALF, torch.int64, FULL]


@pytest.mark.beyond_pytorch("the write is lost")
def test_a_write_to_a_gathered_parameter_leaves_the_other_elements_precise(mesh):
    layer = scale(mesh, 1 + 2**-12, param_dtype=HALF)
    layer.unshard()
    with torch.no_grad():
        layer.weight[0] = 3
    layer.reshard()
    assert whole(layer.weight).tolist() == [[3], [1 + 2**-12]]

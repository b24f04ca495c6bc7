"""What the compiler does with DTensors and collectives."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.testing import assert_close

pytestmark = [pytest.mark.ranks(2), pytest.mark.skipif(not hasattr(torch, "explain"), reason="PyTorch has no explain")]


@pytest.mark.parametrize("function", [lambda x: (x + 1).relu(), lambda x: (x + 1).sin().sin().sin()])
def test_a_dtensor_saves_what_its_part_would(function):
    torch.manual_seed(0)
    whole = torch.randn(8, 6, requires_grad=True)
    x = distribute_tensor(whole.detach(), init_device_mesh("cpu", (2,)), [Shard(0)]).requires_grad_()

    def loss(x):
        return function(x).sum()

    assert torch.explain(loss)(x).saved_bytes == torch.explain(loss)(whole).saved_bytes // 2 > 0
    torch.compile(loss)(x).backward()
    assert_close(x.grad.full_tensor(), torch.autograd.grad(loss(whole), whole)[0])


def test_a_collective_is_never_recomputed():
    mesh = init_device_mesh("cpu", (2,))
    x = distribute_tensor(torch.ones(8, 6), mesh, [Shard(0)]).requires_grad_()
    report = torch.explain(lambda x: (x * 2).redistribute(mesh, [Replicate()]).sin().sum(), activation_memory_budget=0)(x)
    assert report.saved_bytes == 8 * 6 * 4
    assert not any("collective" in node for node, _ in report.graphs[0].recomputed)


def test_other_work_runs_while_a_collective_is_under_way():
    torch.manual_seed(0)
    layer = nn.Linear(8, 8).requires_grad_(False)

    def function(x):
        shared = layer(x) + dist.get_rank()
        other = layer(layer(x.sin()))
        dist.all_reduce(shared)
        return shared * other

    x = torch.randn(4, 8)
    listing = dict(torch.explain(function)(x).graphs[0].stages)["plan memory"]
    assert listing.index("start ") < listing.index(" sin(") < listing.index("await ")
    assert_close(torch.compile(function)(x), function(x))

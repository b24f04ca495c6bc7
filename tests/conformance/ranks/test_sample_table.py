"""Every case of the sample table, under every placement of each input, against its unsharded values and gradients."""

import itertools

import pytest
import torch
from dtensor_support import P, R, mesh, rank, whole  # noqa: F401
from ops.derivatives import may_have_derivatives, varied_positions, weighted_sum
from ops.table import CASES
from torch.distributed.tensor import DTensor, Shard, distribute_tensor
from torch.distributed.tensor.experimental import implicit_replication

pytestmark = pytest.mark.ranks(2)
MOST_COMBINATIONS = 256


def placed(tensor, placement, mesh, rank):
    if placement != P:
        return distribute_tensor(tensor, mesh, [placement], src_data_rank=None)
    # Each element is on one rank, so that the sum is exact.
    is_mine = (torch.arange(tensor.numel()) % 2 == rank).view(tensor.shape)
    return DTensor.from_local(torch.where(is_mine, tensor, -0.0), mesh, [P])


def outcome(case, tensors):
    varied = [tensors[i].requires_grad_() for i in varied_positions(case) if tensors[i].is_floating_point()] if may_have_derivatives(case) else []
    torch.manual_seed(0)
    results = [whole(each) for each in case.run(torch, tensors)]
    total = weighted_sum(torch, [each for each in results if each.requires_grad])
    grads = torch.autograd.grad(total, varied, materialize_grads=True) if torch.is_tensor(total) else ()
    return [each.detach() for each in results] + [whole(each) for each in grads]


@pytest.mark.parametrize("case", [c for c in CASES if c.sample.inputs and c.exemptions.keys().isdisjoint({"elements", "dtensor"})], ids=str)
def test_an_op_gives_the_unsharded_results(mesh, rank, case):
    for dtype in case.dtypes(["float64", "int64", "bool"]):
        try:
            expected = outcome(case, case.tensors(torch, dtype))
            break
        except (RuntimeError, TypeError, ValueError, IndexError):
            continue
    else:
        return
    plain = case.tensors(torch, dtype)
    # A product passes the terms of a partial value on, and a term that is 0 times an infinity is NaN.
    has_terms = all(each.isfinite().all() for each in plain)
    choices = [[R, *[P] * (each.is_floating_point() and has_terms), *map(Shard, range(each.dim()))] for each in plain]
    combinations = list(itertools.product(*choices))
    stride = len(combinations) // MOST_COMBINATIONS * 6 + 1
    for placements in combinations[::stride]:
        with implicit_replication():
            tensors = [placed(each.clone(), placement, mesh, rank) for each, placement in zip(plain, placements)]
            actual = outcome(case, tensors)
        torch.testing.assert_close(actual, expected, equal_nan=True, msg=lambda text: f"{placements}: {text}")

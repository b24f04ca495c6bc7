"""`FullyShardedDataParallel`, against the same model on one rank."""

import copy
import functools

import pytest
import torch
from dtensor_support import mesh, rank, whole  # noqa: F401
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import FSDPModule, FullyShardedDataParallel, wrap
from torch.testing import assert_close

pytestmark = [pytest.mark.ranks(2), pytest.mark.usefixtures("mesh")]


def layers():
    return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))


@pytest.mark.parametrize(
    ("policy", "sharded"),
    [
        (None, []),
        (wrap.ModuleWrapPolicy([nn.Linear]), ["0", "2"]),
        (functools.partial(wrap.size_based_auto_wrap_policy, min_num_params=20), ["0"]),
        (functools.partial(wrap.lambda_auto_wrap_policy, lambda_fn=lambda part: isinstance(part, nn.Tanh)), ["1"]),
    ],
)
def test_a_clipped_step_over_two_batches_is_that_of_the_whole_model(rank, policy, sharded):
    plain, x = layers(), torch.randn(2, 2, 3, 4)
    model = FullyShardedDataParallel(copy.deepcopy(plain), auto_wrap_policy=policy, device_id="cpu")
    assert [name for name, part in model.module.named_children() if isinstance(part, FSDPModule)] == sharded
    with model.no_sync():
        model(x[rank, 0]).sum().backward()
    model(x[rank, 1]).sum().backward()
    (plain(x).sum() / 2).backward()
    assert_close(model.clip_grad_norm_(0.5), nn.utils.clip_grad_norm_(plain.parameters(), 0.5))
    for each in (model, plain):
        torch.optim.SGD(each.parameters(), 0.1).step()
    assert_close(model.state_dict(), plain.state_dict())


def test_nested_wrappers_load_and_save_the_plain_state():
    inner, plain = layers(), layers()
    inner[0] = FullyShardedDataParallel(inner[0])
    model = FullyShardedDataParallel(inner)
    model.load_state_dict(plain.state_dict())
    assert_close(model.state_dict(), plain.state_dict())
    assert inner[0].in_features == 4

    optimizer = torch.optim.Adam(model.parameters())
    weights, moments = get_state_dict(model, optimizer)
    assert moments["state"].keys() == weights.keys() == plain.state_dict().keys()
    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
    assert_close(model(torch.ones(4)), plain(torch.ones(4)))


def test_the_first_ranks_state_is_sent_on_request(rank):
    layer = nn.Linear(1, 2)
    nn.init.constant_(layer.weight, rank + 1)
    assert FullyShardedDataParallel(layer, sync_module_states=True).state_dict()["weight"].tolist() == [[1], [1]]


def test_other_options_are_refused():
    with pytest.raises(NotImplementedError, match="ignored_modules"):
        FullyShardedDataParallel(layers(), ignored_modules=[])

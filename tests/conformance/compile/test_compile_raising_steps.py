"""A compiled step that raises leaves the state that an eager one leaves."""

import contextlib
import functools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close


def eagerly(function):
    return function


def test_a_tensor_filled_before_a_bad_index_is_right_or_unusable(compile):
    kept = {}

    def step(x, index):
        kept["padded"] = torch.zeros(4)
        kept["padded"][:3] = x
        return x[index]

    with pytest.raises(IndexError):
        compile(step)(torch.tensor([1.0, 2.0, 3.0]), torch.tensor([7]))
    with contextlib.suppress(KeyError, RuntimeError):
        assert kept["padded"].tolist() == [1, 2, 3, 0]


# Each is fine for an id of 1, and raises for one of 9.
LOSSES = {
    "given index": lambda table, ids: table(ids).square().sum(),
    "index from integers": lambda table, ids: table((ids + 1) // 2).square().sum(),
    "index from floats": lambda table, ids: table((ids * 1.0).round().long()).square().sum(),
    "class": lambda table, ids: F.cross_entropy(table.weight[:1] * 2, ids),
    "gather": lambda table, ids: (table.weight * 2).gather(1, ids.expand(3, 1)).square().sum(),
    "write": lambda table, ids: (table.weight * 2).index_put((ids,), torch.ones(2)).square().sum(),
    "probability": lambda table, ids: F.binary_cross_entropy(table.weight.sigmoid() * ids, torch.ones(3, 2)),
    "divisor": lambda table, ids: (table.weight * (16 // ((ids * 1.0).long() - 9))).sum(),
}


def state_after_a_bad_batch(wrap, loss, make_optimizer, bad_step):
    torch.manual_seed(0)
    table, steps = nn.Embedding(3, 2), []
    optimizer = make_optimizer(table.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    @wrap
    def step(ids):
        optimizer.zero_grad()
        (loss(table, ids) * torch.rand(())).backward()
        optimizer.step()
        scheduler.step()
        steps.append(1)

    for i in range(3):
        with pytest.raises((IndexError, RuntimeError)) if i == bad_step else contextlib.nullcontext():
            step(torch.tensor([9 if i == bad_step else 1]))
    return table.weight.detach(), optimizer.state_dict()["state"], scheduler.get_last_lr(), steps


@pytest.mark.beyond_pytorch("its graphs draw and write in another order")
@pytest.mark.parametrize("bad_step", [0, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_training_goes_on_after_a_bad_batch(compile, loss, bad_step):
    for make_optimizer in (functools.partial(torch.optim.SGD, momentum=0.9), torch.optim.RMSprop, torch.optim.Adam):
        states = (state_after_a_bad_batch(wrap, LOSSES[loss], make_optimizer, bad_step) for wrap in (compile, eagerly))
        assert_close(*states)


@pytest.mark.beyond_pytorch("its graph runs outside the try")
def test_a_try_inside_the_function_catches_a_bad_index(compile):
    def lookup(x, index):
        doubled = x * 2
        try:
            return doubled[index]
        except IndexError:
            return -doubled

    assert compile(lookup, fullgraph=True)(torch.ones(2), torch.tensor([5])).tolist() == [-2, -2]

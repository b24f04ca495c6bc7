"""Spellings that PyTorch deprecates or seldom shows, and that scripts still use."""

import pytest
import torch

import pullback

from .oracle import assert_same


def through_adjacency(lib, x, multiply):
    adjacency = lib.tensor([[0.0, 2, 0], [1, 0, 3], [0, 0, 4]]).to_sparse()
    product = multiply(adjacency, x.requires_grad_())
    return lib.cat([product, *lib.autograd.grad(product.square().sum(), x)])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "form",
    [
        lambda lib, x: x[[lib.tensor(0), lib.tensor(1)]],
        lambda _, x: x[[[0, 2], [1, 1]]],
        lambda _, x: x[[slice(None), 0]],
        lambda _, x: x[[2, 0]],
        lambda _, x: x.clone().add_(2, x).sub(3, x),
        lambda _, x: x.clone().addcmul_(2, x, x).addcdiv(0.5, x, x + 1),
        lambda lib, x: lib.bernoulli(x, 1.0),
        lambda lib, x: through_adjacency(lib, x, lib.mm),
        lambda lib, x: through_adjacency(lib, x, lambda a, b: b @ a.t()),
    ],
)
def test_same_result(form):
    ours, theirs = ([form(lib, lib.arange(9.0).view(3, 3))] for lib in (pullback, torch))
    assert_same(ours, theirs)

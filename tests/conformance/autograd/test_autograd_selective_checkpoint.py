"""A selective checkpoint keeps the results that its policy names, and recomputes the rest."""

import functools

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

aten = torch.ops.aten


def selectively(policy, function, *args, **options):
    contexts = functools.partial(create_selective_checkpoint_contexts, policy, **options)
    return checkpoint(function, *args, use_reentrant=False, context_fn=contexts)


def test_selective_checkpoint_gives_the_plain_gradient():
    x, w = torch.randn(3, 4), torch.randn(4, 4, requires_grad=True)
    selectively([aten.mm.default], lambda a, b: (a @ b).sin(), x, w).sum().backward()
    assert_close(w.grad, x.t() @ (x @ w.detach()).cos())


@pytest.mark.beyond_pytorch("it keeps the results of writes too, and then finds them changed")
@pytest.mark.parametrize("policy", ["MUST_SAVE", "PREFER_SAVE", "PREFER_RECOMPUTE"])
def test_any_policy_gives_the_gradients_of_a_block_with_state_and_dropout(policy):
    def gradients(call):
        torch.manual_seed(1)
        linear, norm, x = torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.randn(6, 4, requires_grad=True)

        def block(t):
            heads = norm(linear(t)).view(1, 2, 3, 4)
            return F.scaled_dot_product_attention(heads, heads, heads).sin() * torch.rand(4)

        call(block, x).square().sum().backward()
        return x.grad, linear.weight.grad, norm.weight.grad

    chosen = functools.partial(selectively, lambda *_, **__: CheckpointPolicy[policy])
    assert_close(gradients(chosen), gradients(lambda block, x: block(x)))


@pytest.mark.parametrize(("kept", "products"), [([], 2), ([aten.addmm.default], 1)])
def test_a_kept_product_is_not_computed_again(kept, products):
    linear = torch.nn.Linear(4, 5)
    loss = selectively(kept, lambda x: linear(x).sin(), torch.randn(2, 3, 4)).sum()
    with FlopCounterMode(display=False) as counter:
        loss.backward()
    # The counter lies outside the checkpoint's mode, so it sees only what really runs.
    assert counter.get_total_flops() == products * 2 * 6 * 4 * 5


def test_a_write_to_a_kept_result_is_refused():
    x = torch.randn(3, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match="mutated"):
        selectively([aten.mm.default], lambda t: (t @ t).mul_(2).sin(), x).sum().backward()

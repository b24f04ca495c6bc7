"""A checkpoint does not depend on how its two runs are compiled."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def test_a_checkpointed_compiled_function_that_logs_once_has_the_right_gradient(compile):
    log = []

    def block(x, y):
        hidden = x + y
        if not log:
            log.append(hidden.detach().max().item())
        return hidden * y

    x, y = torch.randn(4, requires_grad=True), torch.randn(4, requires_grad=True)
    checkpoint(compile(block, backend="eager"), x, y, use_reentrant=False).sum().backward()
    assert_close((x.grad, y.grad), (y.detach(), (x + 2 * y).detach()))


@pytest.mark.beyond_pytorch("the runs save different tensors")
@pytest.mark.parametrize("stances", [("default", "force_eager"), ("force_eager", "default")])
def test_the_stance_may_change_between_the_runs_of_a_checkpoint(compile, stances):
    def block(x, y):
        return ((x + y).sin() * y).exp()

    inputs = torch.randn(4, requires_grad=True), torch.randn(4, requires_grad=True)
    with torch.compiler.set_stance(stances[0]):
        loss = checkpoint(compile(block), *inputs, use_reentrant=False).sum()
    with torch.compiler.set_stance(stances[1]):
        grads = torch.autograd.grad(loss, inputs)
    assert_close(grads, torch.autograd.grad(block(*inputs).sum(), inputs))


@pytest.mark.beyond_pytorch("it breaks the graph at a backward pass")
def test_a_checkpoint_that_makes_a_constant_does_not_break_a_whole_step():
    @torch.compile(fullgraph=True)
    def step(x):
        checkpoint(lambda t: (t * torch.tensor([1.0, 2])).sin(), x, use_reentrant=False).sum().backward()

    x = torch.zeros(2, requires_grad=True)
    step(x)
    assert x.grad.tolist() == [1, 2]

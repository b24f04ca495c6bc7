"""A tensor's Python object lives exactly as long as something can reach it."""

import gc
import weakref

import pullback as pb


def test_attributes_and_identity_survive_while_only_cpp_holds_the_tensor():
    x = pb.ones(2, requires_grad=True)
    x.grad = pb.zeros(2)
    x.grad.note = "kept"
    watcher = weakref.ref(x.grad)
    gc.collect()
    assert x.grad is watcher()
    assert x.grad.note == "kept"
    x.grad = None
    assert watcher() is None


def test_cycle_through_a_hook_is_collected():
    def make():
        y = pb.ones(2, requires_grad=True) * 2
        y.register_hook(lambda grad: grad * y)
        return weakref.ref(y)

    watcher = make()
    gc.collect()
    assert watcher() is None


def test_cycle_through_a_context_is_collected():
    class KeepsItsOutput(pb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.output = x * 2
            return ctx.output

    watcher = weakref.ref(KeepsItsOutput.apply(pb.ones(2, requires_grad=True)))
    gc.collect()
    assert watcher() is None


def test_hook_of_a_tensor_that_a_graph_still_needs_survives_collection():
    x = pb.ones(1, requires_grad=True)

    def make():
        y = x * 2
        y.register_hook(lambda grad: grad * y.detach())
        return y + 0

    loss = make()
    gc.collect()
    loss.backward()
    assert x.grad.item() == 4


def test_memory_stays_flat_over_training_steps():
    layer = pb.nn.Linear(256, 256)
    optimizer = pb.optim.AdamW(layer.parameters())
    used = set()
    for _ in range(5):
        optimizer.zero_grad()
        pb.utils.checkpoint.checkpoint(layer, pb.ones(64, 256)).tanh().sum().backward()
        optimizer.step()
        used.add(pb._C._allocated_bytes())
    assert len(used) == 1

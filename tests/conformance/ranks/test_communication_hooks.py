"""`register_comm_hook`, the hooks that come with it, and the futures of collectives."""

import copy
import threading

import pytest
import torch
import torch.distributed as dist
from dtensor_support import MLP, rank  # noqa: F401
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import debugging_hooks, default_hooks
from torch.futures import Future, collect_all, wait_all
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

pytestmark = pytest.mark.ranks(2)
CUDA_ONLY = pytest.mark.beyond_pytorch("it compresses to bfloat16 only on a GPU")


def grads_by_rank(model, x):
    return [torch.autograd.grad(model(each).square().sum(), list(model.parameters())) for each in x]


def hooked(model, hook, state=None, **options):
    wrapped = DistributedDataParallel(copy.deepcopy(model), bucket_cap_mb=1e-5, **options)
    wrapped.register_comm_hook(state, hook)
    return wrapped


def largest(calls, bucket):
    calls.append((bucket.index(), bucket.is_last()))
    assert [each.shape for each in bucket.gradients()] == [each.shape for each in bucket.parameters()]
    return dist.all_reduce(bucket.buffer(), dist.ReduceOp.MAX, async_op=True).get_future().then(lambda f: f.value()[0])


def in_halves(dtype):
    return lambda a, b: (a.to(dtype) / 2 + b.to(dtype) / 2).float()


@pytest.mark.parametrize(
    "hook, combine",
    [
        (default_hooks.allreduce_hook, lambda a, b: (a + b) / 2),
        (default_hooks.fp16_compress_hook, in_halves(torch.float16)),
        (default_hooks.fp16_compress_wrapper(default_hooks.allreduce_hook), in_halves(torch.float16)),
        pytest.param(default_hooks.bf16_compress_wrapper(default_hooks.allreduce_hook), in_halves(torch.bfloat16), marks=CUDA_ONLY),
        pytest.param(default_hooks.bf16_compress_hook, in_halves(torch.bfloat16), marks=CUDA_ONLY),
        (debugging_hooks.noop_hook, lambda *grads: grads[dist.get_rank()]),
    ],
)
def test_the_default_hooks(rank, hook, combine):
    model, x = MLP(), torch.randn(2, 3, 4)
    wrapped = hooked(model, hook)
    for _ in range(2):
        wrapped.zero_grad()
        wrapped(x[rank]).square().sum().backward()
    assert_close([each.grad for each in wrapped.parameters()], list(map(combine, *grads_by_rank(model, x))))


def test_a_hook_gets_the_sums_of_unsynchronised_passes_undivided(rank):
    model, x, calls = MLP(), torch.randn(2, 3, 4), []
    wrapped = hooked(model, largest, calls)
    with wrapped.no_sync():
        wrapped(x[rank]).square().sum().backward()
    assert calls == []
    wrapped(x[rank]).square().sum().backward()
    assert calls == [(i, i + 1 == len(calls)) for i in range(len(calls))]
    assert_close([each.grad for each in wrapped.parameters()], [2 * a.maximum(b) for a, b in zip(*grads_by_rank(model, x))])


def test_a_parameter_that_no_rank_uses_gets_no_gradient(rank):
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.ParameterList([torch.ones(1) for _ in range(3)])

        def forward(self, chosen):
            return self.weights[chosen] * 4

    wrapped = hooked(Experts(), default_hooks.allreduce_hook, find_unused_parameters=True)
    wrapped(rank).backward()
    assert [each.grad if each.grad is None else each.grad.item() for each in wrapped.parameters()] == [2, 2, None]


def test_a_hook_is_registered_once_and_must_return_a_future(world):
    wrapped = hooked(MLP(), lambda state, bucket: bucket.buffer())
    with pytest.raises(RuntimeError, match="only be called once"):
        wrapped.register_comm_hook(None, default_hooks.allreduce_hook)
    with pytest.raises(RuntimeError, match="must return a torch.futures.Future"):
        wrapped(torch.ones(4)).sum().backward()


def test_futures_of_collectives_are_chained_and_collected(world):
    futures = [dist.all_reduce(torch.tensor([x]), async_op=True).get_future() for x in (1, 2)]
    assert wait_all([each.then(lambda f: f.value()[0].item() + 1) for each in futures]) == [3, 5]
    with pytest.raises((RuntimeError, ZeroDivisionError), match="by zero"):
        futures[0].then(lambda _: 1 / 0).wait()


def test_a_future_is_set_once_by_any_thread():
    future, seen = Future(), []
    future.add_done_callback(lambda f: seen.append(f.value()))
    both = collect_all([future])
    assert not both.done()
    (thread := threading.Thread(target=future.set_result, args=(7,))).start()
    assert both.wait()[0].value() == 7
    thread.join()
    assert seen == [7]
    with pytest.raises(RuntimeError, match="once"):
        future.set_result(8)

"""Hooks that average the gradients, in their own dtype or in 16 bits. The state is a process group, or None for all."""

from typing import Any

from ...._dtypes import bfloat16, dtype, float16
from ...._tensor import Tensor
from ....futures import Future
from ..._collectives import all_reduce
from ..._groups import ProcessGroup, get_world_size
from ..._hooked_buckets import CommunicationHook, GradBucket

__all__ = [
    "allreduce_hook",
    "bf16_compress_hook",
    "bf16_compress_wrapper",
    "fp16_compress_hook",
    "fp16_compress_wrapper",
]


def allreduce_hook(process_group: ProcessGroup | None, bucket: GradBucket) -> Future[Tensor]:
    """Averages, as `DistributedDataParallel` does without a hook."""
    # Dividing first keeps a sum of halves from overflowing.
    shares = bucket.buffer().div_(get_world_size(process_group))
    return all_reduce(shares, group=process_group, async_op=True).get_future().then(lambda summed: summed.value()[0])


def _compressing(hook: CommunicationHook, narrow: dtype) -> CommunicationHook:
    def compressed(state: Any, bucket: GradBucket) -> Future[Tensor]:
        wide = bucket.buffer()
        bucket.set_buffer(wide.to(narrow))
        return hook(state, bucket).then(lambda combined: wide.copy_(combined.value()))

    return compressed


def fp16_compress_wrapper(hook: CommunicationHook) -> CommunicationHook:
    """A hook that gives `hook` its bucket in float16."""
    return _compressing(hook, float16)


def bf16_compress_wrapper(hook: CommunicationHook) -> CommunicationHook:
    """A hook that gives `hook` its bucket in bfloat16."""
    return _compressing(hook, bfloat16)


def fp16_compress_hook(process_group: ProcessGroup | None, bucket: GradBucket) -> Future[Tensor]:
    """Averages in float16, which halves what float32 gradients send."""
    return _compressing(allreduce_hook, float16)(process_group, bucket)


def bf16_compress_hook(process_group: ProcessGroup | None, bucket: GradBucket) -> Future[Tensor]:
    """Averages in bfloat16, which halves what float32 gradients send."""
    return _compressing(allreduce_hook, bfloat16)(process_group, bucket)

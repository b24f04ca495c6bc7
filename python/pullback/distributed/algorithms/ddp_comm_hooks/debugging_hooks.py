"""A hook that shows what a step costs without communication."""

from typing import Any

from ...._tensor import Tensor
from ....futures import Future
from ..._hooked_buckets import GradBucket

__all__ = ["noop_hook"]


def noop_hook(_: Any, bucket: GradBucket) -> Future[Tensor]:
    """Leaves each rank its own gradients."""
    future: Future[Tensor] = Future()
    future.set_result(bucket.buffer())
    return future

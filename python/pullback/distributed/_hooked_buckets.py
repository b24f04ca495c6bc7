"""Hands the gradients of `DistributedDataParallel` to a communication hook, a bucket at a time."""

from collections.abc import Callable, Iterable
from typing import Any

from .._C import ops as _ops
from .._functions.creation import tensor
from .._tensor import Tensor
from ..autograd import no_grad
from ..futures import Future
from ._collectives import all_reduce
from ._groups import ProcessGroup


class GradBucket:
    """This rank's gradients of some parameters, end to end in one vector. They have not been divided by anything."""

    def __init__(self, index: int, is_last: bool, parameters: list[Tensor]) -> None:
        self._index, self._is_last, self._parameters = index, is_last, parameters
        self._buffer = _ops.cat([_gradient_of(each).flatten() for each in parameters])

    def index(self) -> int:
        return self._index

    def is_last(self) -> bool:
        return self._is_last

    def parameters(self) -> list[Tensor]:
        return list(self._parameters)

    def buffer(self) -> Tensor:
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        self._buffer = buffer

    def gradients(self) -> list[Tensor]:
        """Views of the buffer, in the shapes of the parameters."""
        pieces = self._buffer.split([each.numel() for each in self._parameters])
        return [piece.view(each.shape) for piece, each in zip(pieces, self._parameters, strict=True)]


CommunicationHook = Callable[[Any, GradBucket], Future[Tensor]]


def _gradient_of(parameter: Tensor) -> Tensor:
    if parameter.grad is not None and parameter.grad.is_sparse:
        raise NotImplementedError("register_comm_hook does not support sparse gradients")
    return _ops.zeros_like(parameter) if parameter.grad is None else parameter.grad


class HookedBuckets:
    """Each bucket has parameters of one dtype, and they come in the reverse of the model's order, as in PyTorch."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        bucket_bytes: int,
        group: ProcessGroup | None,
        hook: CommunicationHook,
        state: Any,
    ) -> None:
        self._group, self._hook, self._state = group, hook, state
        self._buckets: list[list[Tensor]] = []
        room = 0
        for each in reversed(list(parameters)):
            if hasattr(each, "device_mesh"):
                raise NotImplementedError("register_comm_hook does not support parameters that are DTensors")
            if room <= 0 or each.dtype != self._buckets[-1][0].dtype:
                self._buckets.append([])
                room = bucket_bytes
            self._buckets[-1].append(each)
            room -= each.nbytes

    def reduce(self) -> None:
        """A parameter that no rank has used gets no gradient."""
        with no_grad():
            uses = tensor([int(each.grad is not None) for bucket in self._buckets for each in bucket])
            all_reduce(uses, group=self._group)
            buckets = [GradBucket(i, i + 1 == len(self._buckets), each) for i, each in enumerate(self._buckets)]
            futures = [self._hook(self._state, bucket) for bucket in buckets]
            is_used = iter(uses.tolist())
            for bucket, future in zip(buckets, futures, strict=True):
                bucket.set_buffer(_buffer_from(future, bucket))
                for parameter, combined in zip(bucket.parameters(), bucket.gradients(), strict=True):
                    if next(is_used):
                        parameter.grad = _gradient_of(parameter).copy_(combined)


def _buffer_from(future: Any, bucket: GradBucket) -> Tensor:
    if not isinstance(future, Future):
        raise RuntimeError(f"a communication hook must return a torch.futures.Future, but got {type(future).__name__}")
    result, count = future.wait(), sum(each.numel() for each in bucket.parameters())
    if not isinstance(result, Tensor) or result.numel() != count:
        found = f"{result.numel()} elements" if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise RuntimeError(f"a communication hook's future must give a tensor of {count} elements, but gave {found}")
    return result.flatten()

"""`Variable`, from the time when tensors could not require gradients themselves."""

from collections.abc import Callable
from typing import Any

from .. import _C


class _ExecutionEngine:
    @staticmethod
    def queue_callback(callback: Callable[[], object]) -> None:
        """During a backward pass, has `callback` run at its end."""
        _C._queue_callback(callback)


class _EveryTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _C.TensorBase)


class Variable(metaclass=_EveryTensor):
    """`Variable(tensor)` is a new leaf over the same elements."""

    _execution_engine = _ExecutionEngine()

    def __new__(cls, data: Any, requires_grad: bool = False) -> Any:
        return data.detach().requires_grad_(requires_grad)

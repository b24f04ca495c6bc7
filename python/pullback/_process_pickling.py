"""Makes the queues and pipes of `multiprocessing` pass shared memory as it is, and not as a copy."""

from multiprocessing import reduction
from typing import Any

from . import _utils
from ._tensor import Tensor
from .storage import _TYPED, UntypedStorage


def _send_storage(storage: UntypedStorage) -> tuple[Any, ...]:
    return storage._reduce_shared() if storage.is_shared() else storage.__reduce__()


def _send_tensor(tensor: Tensor) -> tuple[Any, ...]:
    return _utils.reduce_tensor(tensor, whole_storage=True) if tensor.is_shared() else tensor.__reduce_ex__(2)


reduction.register(Tensor, _send_tensor)
reduction.register(UntypedStorage, _send_storage)
for _kind in _TYPED.values():
    reduction.register(_kind, _send_storage)

"""Tensor's memory: its storage, sharing it with NumPy and DLPack, and deep copies of it."""

import copy
from collections.abc import Sequence
from typing import Any, Self

from .. import _C, _dtypes
from ..storage import _TYPED, TypedStorage, UntypedStorage, _shared_memory

_DLPACK_CPU = (1, 0)


class _ArrayOver:
    """Shows NumPy a tensor's memory, and keeps it alive."""

    def __init__(self, tensor: Any) -> None:
        dtype = tensor.dtype
        kind = "b" if dtype is _dtypes.bool else "f" if dtype.is_floating_point else "i" if dtype.is_signed else "u"
        self.tensor = tensor.detach()
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": f"={'c' if dtype.is_complex else kind}{dtype.itemsize}",
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
        }
        self.external_ref = _C._ExternalRef(tensor)


class Memory(_C.TensorBase):
    __slots__ = ()
    __array_priority__ = 1000

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.numel() * self.dtype.itemsize

    @property
    def _cdata(self) -> int:
        """A number that no other living tensor has."""
        return id(self)

    def untyped_storage(self) -> UntypedStorage:
        return UntypedStorage._of(self)

    def storage(self) -> TypedStorage:
        if self.dtype not in _TYPED:
            raise NotImplementedError(f"storage: {self.dtype} has no typed storage; use untyped_storage()")
        return _TYPED[self.dtype]._of(self)

    def set_(
        self,
        source: Any = None,
        storage_offset: int = 0,
        size: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
    ) -> Self:
        """Makes this a tensor over the memory of a tensor or a storage, or without one an empty tensor."""
        if self.requires_grad and _C.is_grad_enabled():
            raise RuntimeError("set_: a tensor that requires grad can only be changed under no_grad")
        if source is None:
            source = self.new_empty(0)
        elements = source._elements(self.dtype) if isinstance(source, UntypedStorage) else source.detach()
        if elements.dtype is not self.dtype:
            raise RuntimeError(f"set_: expected a tensor of {self.dtype}, got one of {elements.dtype}")
        if size is not None:
            stride = stride or _C.ops.empty(size, device="meta").stride()
            elements = _C._over_storage(elements, self.dtype, size, stride, elements.storage_offset() + storage_offset)
        self.data = elements
        return self

    def share_memory_(self) -> Self:
        """Moves the storage, with every tensor over it, to memory that child processes share."""
        self.untyped_storage().share_memory_()
        return self

    def is_shared(self) -> bool:
        return _shared_memory.block_of(self) is not None

    def pin_memory(self, device: Any = None) -> Self:
        """Changes nothing, as there is no device to copy to."""
        return self

    def is_pinned(self, device: Any = None) -> bool:
        return False

    def numpy(self, *, force: bool = False) -> Any:
        """An array over the tensor's own memory."""
        import numpy  # noqa: PLC0415 - it would double the time that importing the package takes

        if self.requires_grad and _C.is_grad_enabled() and not force:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
        if self.dtype is _dtypes.bfloat16 or self.device.type != "cpu" or self.layout is not _dtypes.strided:
            raise TypeError(
                f"NumPy cannot hold a {self.layout} tensor of {self.dtype} on {self.device}; convert it first"
            )
        return numpy.asarray(_ArrayOver(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        converted = array.astype(dtype or array.dtype, copy=copy is True)
        if copy is False and converted is not array:
            raise ValueError(f"a tensor of {self.dtype} cannot become an array of {converted.dtype} without a copy")
        return converted

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """NumPy's functions give a tensor for a tensor."""
        return _C._from_data(array, None)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
        if stream not in (None, -1):
            raise AssertionError(f"DLPack: the CPU has no streams, so stream must be None, got {stream}")
        if self.layout is not _dtypes.strided or not self.is_cpu or tuple(dl_device or _DLPACK_CPU) != _DLPACK_CPU:
            raise BufferError("DLPack can only export a dense tensor from the CPU to the CPU")
        return _C._to_dlpack(self.clone() if copy else self, max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        """Views of one storage become views of its one copy."""
        if not self.is_leaf:
            raise RuntimeError("Only Tensors created explicitly by the user (graph leaves) support deepcopy")
        if _C._has_memory(self):
            storage = copy.deepcopy(self.untyped_storage(), memo)
            elements = _C._over_storage(storage._tensor, self.dtype, self.shape, self.stride(), self.storage_offset())
        else:
            elements = self.detach().clone()
        made = memo[id(self)] = _C._as_type(type(self), elements, False).requires_grad_(self.requires_grad)
        made.grad = copy.deepcopy(self.grad, memo)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made


def _is_alias_of(first: Any, second: Any) -> bool:
    """Whether they have the same memory. Tensors that have none do not."""
    return first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr() != 0


_C._is_alias_of = _is_alias_of

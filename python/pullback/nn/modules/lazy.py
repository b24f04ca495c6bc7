"""Layers that take the size of their input from their first call, or from a state that they load."""

from typing import Any, ClassVar

from ..._tensor import Tensor
from ...random import fork_rng
from ..parameter import UninitializedBuffer, UninitializedParameter, is_lazy
from .batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d, _BatchNorm
from .conv import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, _ConvNd
from .linear import Linear
from .module import Module


def _sized(state: dict[str, Any], key: str) -> Tensor | None:
    """The tensor under `key`. None if it is missing, or was saved by a lazy layer that had not seen an input yet."""
    tensor = state.get(key)
    return None if tensor is None or is_lazy(tensor) or tensor.shape == (0,) else tensor


class _Lazy(Module):
    """A mixin that makes a layer lazy.

    It takes the layer's arguments without the first, which is the input's size. Once that size is known, the object
    becomes an instance of the ordinary layer's class.
    """

    _size_name: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with fork_rng():  # These weights are thrown away, and must not use up random numbers.
            super().__init__(0, *args, **kwargs)
        self._arguments = args, kwargs
        for name, parameter in list(self.named_parameters()):
            self._parameters[name] = UninitializedParameter(device=parameter.device, dtype=parameter.dtype)
        for name, buffer in list(self.named_buffers()):
            if buffer.numel() == 0:
                self._buffers[name] = UninitializedBuffer(device=buffer.device, dtype=buffer.dtype)

    def reset_parameters(self) -> None:
        """Lazy weights get their first values together with their size."""
        if not any(map(is_lazy, (*self.parameters(), *self.buffers()))):
            super().reset_parameters()  # type: ignore[misc]

    def has_uninitialized_params(self) -> bool:
        return True

    def _size_of_input(self, input: Tensor) -> int:
        raise NotImplementedError

    def _size_of_state(self, state: dict[str, Any], prefix: str) -> int | None:
        weight = _sized(state, prefix + "weight")
        return None if weight is None else weight.shape[1]

    def _grow(self, size: int) -> None:
        kind: Any = next(
            base for base in type(self).__mro__ if issubclass(base, Module) and not issubclass(base, _Lazy)
        )
        args, kwargs = vars(self).pop("_arguments")
        layer = kind(size, *args, **kwargs)
        for name, value in (*layer.named_parameters(), *layer.named_buffers()):
            own: Any = getattr(self, name)
            if is_lazy(own):
                own.materialize(value.shape)
                getattr(self, name).detach().copy_(value.detach())
            elif own is not None and own.shape == (0,):  # A buffer from an older pickle.
                setattr(self, name, value.to(own))
        setattr(self, self._size_name, size)
        self.__class__ = kind

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        self._grow(self._size_of_input(input))
        return self.forward(input, *args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if size := self._size_of_state(state_dict, prefix):
            self._grow(size)
        Module._load_from_state_dict(self, state_dict, prefix, *args, **kwargs)


class LazyLinear(_Lazy, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    _size_name = "in_features"

    def _size_of_input(self, input: Tensor) -> int:
        return input.shape[-1]


class _LazyConv(_Lazy, _ConvNd):
    _size_name = "in_channels"

    def _size_of_input(self, input: Tensor) -> int:
        return input.size(-1 - self._axes)

    def _size_of_state(self, state: dict[str, Any], prefix: str) -> int | None:
        if (weight := _sized(state, prefix + "weight")) is None:
            return None
        return weight.shape[0] if self.transposed else weight.shape[1] * self.groups


class _LazyBatchNorm(_Lazy, _BatchNorm):
    _size_name = "num_features"

    def _size_of_input(self, input: Tensor) -> int:
        return input.size(1)

    def _size_of_state(self, state: dict[str, Any], prefix: str) -> int | None:
        tensors = (_sized(state, prefix + name) for name in ("weight", "running_mean"))
        return next((len(tensor) for tensor in tensors if tensor is not None), None)


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""


class LazyConvTranspose1d(_LazyConv, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""


class LazyConvTranspose2d(_LazyConv, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""


class LazyConvTranspose3d(_LazyConv, ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""


class LazyBatchNorm1d(_LazyBatchNorm, BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""


class LazyBatchNorm2d(_LazyBatchNorm, BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""


class LazyBatchNorm3d(_LazyBatchNorm, BatchNorm3d):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

"""Changing the dtype or device of a module's state."""

from collections.abc import Callable
from typing import Any, Self

from ..._C import ops as _ops
from ..._dtypes import bfloat16, device, dtype, float16, float32, float64
from ..._tensor import Tensor
from ...autograd import no_grad
from ..parameter import Parameter
from ._tree import Tree

_Convert = Callable[[Tensor], Tensor]


class Conversion(Tree):
    """The part of `Module` that converts parameters, their gradients and buffers. Each method returns the module."""

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Takes the arguments of `Tensor.to`. A dtype must be floating, and applies to floating tensors only."""
        for argument in (*args, *kwargs.values()):
            wanted = argument.dtype if isinstance(argument, Tensor) else argument
            if isinstance(wanted, dtype) and not wanted.is_floating_point:
                raise TypeError(f"Module.to: the dtype must be floating, got {wanted}")

        def convert(tensor: Tensor) -> Tensor:
            # A memory format applies only to the weights of convolutions.
            options = {key: value for key, value in kwargs.items() if key != "memory_format" or tensor.dim() in (4, 5)}
            if tensor.is_floating_point():
                return tensor.to(*args, **options)
            # Only the device applies here, and converting an empty tensor shows which one the arguments name.
            probe = tensor.new_empty((0,) * max(tensor.dim(), 1)).to(*args, **options)
            return tensor.to(probe.device)

        return self._apply(convert)

    def to_empty(self, *, device: device | str | None, recurse: bool = True) -> Self:
        """Gives each tensor uninitialised memory on `device`, as a model built on `meta` needs."""
        return self._apply(lambda tensor: _ops.empty_like(tensor, device=device), recurse)

    def type(self, dst_type: dtype) -> Self:
        """Converts every tensor, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda")

    def share_memory(self) -> Self:
        return self._apply(lambda tensor: tensor.share_memory_())

    def float(self) -> Self:
        return self.to(float32)

    def double(self) -> Self:
        return self.to(float64)

    def half(self) -> Self:
        return self.to(float16)

    def bfloat16(self) -> Self:
        return self.to(bfloat16)

    def _apply(self, fn: _Convert, recurse: bool = True) -> Self:
        if recurse:
            for child in self.children():
                child._apply(fn)
        for name, parameter in self._parameters.items():
            if parameter is not None:
                self._parameters[name] = _converted(parameter, fn)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = fn(buffer)
        return self


def _converted(parameter: Parameter, convert: _Convert) -> Parameter:
    """The same object if it stays on its device, so that optimizers and ties still hold."""
    with no_grad():
        value = convert(parameter)
        grad = None if parameter.grad is None else convert(parameter.grad)
    if value.device != parameter.device:
        parameter = Parameter(value, parameter.requires_grad)
    elif value is not parameter:
        parameter.data = value
    parameter.grad = grad
    return parameter

"""Changing the dtype or device of a module's state."""

from collections.abc import Callable
from typing import Any, Self

from ...._C import ops as _ops
from ...._dtypes import bfloat16, device, dtype, float16, float32, float64
from ...._tensor import Tensor
from ....autograd import no_grad
from ...parameter import Parameter, is_lazy
from .tree import Tree

_Convert = Callable[[Tensor], Tensor]


class Conversion(Tree):
    """The part of `Module` that converts parameters, their gradients and buffers. Each method returns the module."""

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Takes the arguments of `Tensor.to`. A dtype must be floating or complex, and applies to such tensors only."""
        for argument in (*args, *kwargs.values()):
            wanted = argument.dtype if isinstance(argument, Tensor) else argument
            if isinstance(wanted, dtype) and not wanted.to_real().is_floating_point:
                raise TypeError(f"Module.to: the dtype must be floating or complex, got {wanted}")

        def convert(tensor: Tensor) -> Tensor:
            # A memory format applies only to the weights of convolutions.
            options = {key: value for key, value in kwargs.items() if key != "memory_format" or tensor.dim() in (4, 5)}
            if tensor.is_floating_point() or tensor.is_complex():
                return tensor.to(*args, **options)
            # Only the device applies here, and converting an empty tensor shows which one the arguments name.
            probe = tensor.new_empty((0,) * max(tensor.dim(), 1)).to(*args, **options)
            return tensor.to(probe.device)

        return self._apply(convert)

    def to_empty(self, *, device: device | str | None, recurse: bool = True) -> Self:
        """Gives each tensor uninitialised memory on `device`, as a model built on `meta` needs.

        A buffer that is already there keeps its memory, because a layer outside this call may share it.
        """

        def convert(tensor: Tensor) -> Tensor:
            empty = _ops.empty_like(tensor, device=device)
            return empty if isinstance(tensor, Parameter) or empty.device != tensor.device else tensor

        return self._apply(convert, recurse)

    def type(self, dst_type: dtype) -> Self:
        """Converts every tensor, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def cpu(self) -> Self:
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Any = None) -> Self:
        return self._apply(lambda tensor: tensor.to("cuda"))

    def share_memory(self) -> Self:
        if any(map(is_lazy, (*self.parameters(), *self.buffers()))):
            raise RuntimeError("share_memory: a lazy layer has no memory yet; call the module once first")
        return self._apply(lambda tensor: tensor.share_memory_())

    def _floats_to(self, wanted: dtype) -> Self:
        """Unlike `to`, this leaves complex tensors alone."""
        return self._apply(lambda tensor: tensor.to(wanted) if tensor.is_floating_point() else tensor)

    def float(self) -> Self:
        return self._floats_to(float32)

    def double(self) -> Self:
        return self._floats_to(float64)

    def half(self) -> Self:
        return self._floats_to(float16)

    def bfloat16(self) -> Self:
        return self._floats_to(bfloat16)

    def _apply(self, fn: _Convert, recurse: bool = True) -> Self:
        # Subclasses override this method, so only `fn` can carry to the children what has been converted.
        convert = fn if isinstance(fn, _Converter) else _Converter(fn)
        if recurse:
            for child in self.children():
                child._apply(convert)
        for name, parameter in self._parameters.items():
            if parameter is not None:
                self._parameters[name] = convert.member(parameter, is_parameter=True)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = convert.member(buffer, is_parameter=isinstance(buffer, Parameter))
        return self


class _Converter:
    """Converts each tensor of a model once, so that what several modules hold stays shared."""

    def __init__(self, convert: _Convert) -> None:
        self._convert = convert
        # By the id of the original, which is kept so that no other tensor gets that id.
        self._done: dict[int, tuple[Tensor, Any]] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        return self._convert(tensor)

    def member(self, tensor: Tensor, is_parameter: bool) -> Any:
        if id(tensor) not in self._done:
            self._done[id(tensor)] = tensor, self._parameter(tensor) if is_parameter else self._buffer(tensor)
        return self._done[id(tensor)][1]

    def _parameter(self, parameter: Tensor) -> Tensor:
        """Converts in place, because optimizers and other models hold the object.

        A new parameter is made only if the old one would lose its values to `meta`, or cannot take the result's class.
        """
        if is_lazy(parameter):
            return self._lazy(parameter)
        with no_grad():
            value = self(parameter)
            grad = None if parameter.grad is None else self(parameter.grad)
        if (value.is_meta and not parameter.is_meta) or not _can_take(parameter, value):
            parameter = Parameter(value, parameter.requires_grad)
        elif value is not parameter:
            parameter.data = value
        parameter.grad = grad
        return parameter

    def _buffer(self, buffer: Tensor) -> Tensor:
        """A buffer that leaves `meta` is converted in place, so it stays shared if layers get their memory one at a
        time.
        """
        if is_lazy(buffer):
            return self._lazy(buffer)
        value = self(buffer)
        if buffer.is_meta and not value.is_meta and _can_take(buffer, value):
            buffer.data = value
            return buffer
        return value

    def _lazy(self, tensor: Any) -> Tensor:
        tensor.data = self(tensor._placeholder())
        return tensor


def _can_take(tensor: Tensor, value: Tensor) -> bool:
    """Whether `tensor.data = value` is allowed."""
    is_wrapper = hasattr(tensor, "__torch_dispatch__") or hasattr(value, "__torch_dispatch__")
    return type(tensor) is type(value) or not is_wrapper

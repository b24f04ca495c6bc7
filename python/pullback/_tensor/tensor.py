"""The Tensor class. Its ops, operators and most properties come from its base, which is written in C++."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from .. import _C, _dtypes, _ops, _pickled_names, overrides
from .._compat import legacy_types
from ..autograd import _engine, _node
from ..overrides import _overridable
from ..storage import _shared_memory
from ..utils.hooks import RemovableHandle, _NativeHandle
from . import pickling, printing
from .conversions import Conversions


def _as_class(value: Any, cls: type["Tensor"]) -> Any:
    if isinstance(value, Tensor):
        return value if isinstance(value, cls) else value.as_subclass(cls)
    if isinstance(value, list | tuple):
        items = [_as_class(item, cls) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


def _in_place_form(view: str) -> Callable[..., "Tensor"]:
    def method(self: "Tensor", *args: Any, **kwargs: Any) -> "Tensor":
        _C._become_view(self, getattr(self, view)(*args, **kwargs))
        return self

    return method


def _operator(name: str, reflected: bool = False) -> Callable[["Tensor", Any], Any]:
    def method(self: "Tensor", other: Any) -> Any:
        if not isinstance(other, Tensor) and not hasattr(other, "__index__"):
            return NotImplemented
        return getattr(_C.ops, name)(*((other, self) if reflected else (self, other)))

    return method


def _set_wrapper_data(wrapper: "Tensor", value: "Tensor") -> None:
    """A wrapper subclass keeps its elements in its attributes, so it takes those too."""
    if isinstance(value, Tensor) and type(value) is not type(wrapper):
        raise RuntimeError(f"data: a {type(wrapper).__name__} cannot take that of a {type(value).__name__}")
    _plain_data.__set__(wrapper, value)
    pickling.with_state(wrapper, object.__getstate__(value))


_plain_data = vars(_C.TensorBase)["data"]


class Tensor(Conversions):
    """An array of numbers of one dtype, which can record the ops that it takes part in for differentiation."""

    __module__ = "pullback"
    __slots__ = ()
    is_cuda = False

    def __new__(cls, *args: Any, device: Any = None) -> Self:
        """`Tensor(2, 3)` is uninitialised, `Tensor([2, 3])` holds data in the default dtype; `Tensor(t)` is a view."""
        if len(args) == 1 and isinstance(args[0], Tensor):
            return _C._as_type(cls, args[0], True)
        return _C._as_type(cls, legacy_types.construct(_C.get_default_dtype(), args, device), False)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The default rewraps each result, which a class that makes its own results in __torch_dispatch__ does not want.
        if (
            hasattr(cls, "__torch_dispatch__")
            and getattr(cls.__torch_function__, "__func__", None) is _default_override
        ):
            cls.__torch_function__ = overrides._disabled_torch_function  # type: ignore[method-assign]
        if hasattr(cls, "__torch_dispatch__") and cls.data is _plain_data:
            cls.data = property(_plain_data.__get__, _set_wrapper_data)  # type: ignore[assignment]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Runs the call on plain tensors, and gives the results this class."""
        if not all(issubclass(cls, each) for each in types):
            return NotImplemented
        return _as_class(overrides._disabled_torch_function(func, types, args, kwargs), cls)

    @staticmethod
    def _make_subclass(cls: type["Tensor"], data: "Tensor", require_grad: bool = False) -> Any:  # noqa: PLW0211
        """A leaf of class `cls` over the elements of `data`."""
        return _C._as_type(cls, data, False).requires_grad_(require_grad)

    @staticmethod
    def _make_wrapper_subclass(
        cls: type["Tensor"],  # noqa: PLW0211
        size: Sequence[int],
        strides: Sequence[int] | None = None,
        storage_offset: int | None = None,
        *,
        dtype: _dtypes.dtype | None = None,
        layout: _dtypes.layout = _dtypes.strided,
        device: Any = None,
        requires_grad: bool = False,
    ) -> Any:
        """A tensor of class `cls` that has only metadata. Every op on it goes to `cls.__torch_dispatch__`."""
        if not hasattr(cls, "__torch_dispatch__"):
            raise TypeError(f"{cls.__name__} must define __torch_dispatch__")
        if layout is not _dtypes.strided:
            raise NotImplementedError("a wrapper subclass must have the strided layout")
        place = _dtypes.device(device or "cpu")._available()
        made = _C._make_wrapper(cls, size, strides, storage_offset or 0, dtype or _C.get_default_dtype(), place)
        return made.requires_grad_(requires_grad)

    def as_subclass(self, cls: type["Tensor"]) -> Any:
        """The same elements and history in an object of another class."""
        return _C._as_type(cls, self, True)

    def __repr__(self, *, tensor_contents: str | None = None) -> str:
        plain = type(self) is Tensor or type(self).__name__ == "Parameter"
        with overrides._without_subclass_overrides():
            return printing.describe(self, "tensor" if plain else type(self).__name__, tensor_contents)

    def _reduce_for_pickle(self, whole_storage: bool) -> pickling.Reduced:
        return pickling.reduce_tensor(self, whole_storage, is_subclass=type(self) is not Tensor)

    def __getstate__(self) -> dict[str, Any] | None:
        return vars(self) or None

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._reduce_for_pickle(whole_storage=_shared_memory.starting_process() is not None)

    def __copy__(self) -> Any:
        rebuild, arguments = self._reduce_for_pickle(whole_storage=True)
        return rebuild(*arguments)

    @_overridable
    def backward(
        self,
        gradient: "Tensor | None" = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradient to the `grad` of each leaf, or only of `inputs`."""
        _engine.run_backward((self,), (gradient,), retain_graph, create_graph, inputs)

    @property
    def grad_fn(self) -> _node.Node | None:
        return None if self.is_leaf else _node.node_of(_C._gradient_edge(self))

    @property
    def output_nr(self) -> int:
        return 0 if self.is_leaf else _C._gradient_edge(self).index

    def register_hook(self, hook: Callable[["Tensor"], "Tensor | None"]) -> RemovableHandle:
        """Calls `hook` with this value's whole gradient, which it may replace by returning another."""

        def call(grads: tuple[Tensor | None], _: object) -> tuple[Tensor] | None:
            replacement = None if grads[0] is None else hook(grads[0])
            return None if replacement is None else (replacement,)

        return _NativeHandle(_C._add_tensor_hook(self, _C._Moment.gradient, call))

    def register_post_accumulate_grad_hook(self, hook: Callable[["Tensor"], object]) -> RemovableHandle:
        """Calls `hook` with this leaf each time that its `grad` has been updated."""

        def call(leaves: tuple[Tensor], _: object) -> None:
            if hook(leaves[0]) is not None:
                raise RuntimeError("Tensor post accumulate grad hooks should return None")

        return _NativeHandle(_C._add_tensor_hook(self, _C._Moment.accumulated, call))

    @property
    def is_meta(self) -> bool:
        return self.device.type == "meta"

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def T(self) -> "Tensor":
        return self.permute(list(reversed(range(self.dim()))))

    @property
    def mT(self) -> "Tensor":
        return self.transpose(-2, -1) if self.dim() > 0 else self

    @property
    def H(self) -> "Tensor":
        if self.dim() not in (0, 2):
            raise RuntimeError(f"tensor.H is only supported on matrices, got shape {list(self.shape)}")
        return self.adjoint()

    @property
    def mH(self) -> "Tensor":
        return self.adjoint()

    @property
    def real(self) -> "Tensor":
        """A view of the real parts."""
        return _C.ops._real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real.copy_(value)

    @property
    def imag(self) -> "Tensor":
        """A view of the imaginary parts."""
        return _C.ops._imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag.copy_(value)

    def resolve_conj(self) -> Self:
        """The tensor itself, because no conjugation or negation is ever left pending."""
        return self

    def is_conj(self) -> bool:
        """False, because no conjugation or negation is ever left pending."""
        return False

    resolve_neg = resolve_conj
    is_neg = is_conj

    def is_signed(self) -> bool:
        """Whether the dtype can hold negative numbers."""
        return self.dtype.is_signed

    def is_nonzero(self) -> bool:
        """The truth of the only element."""
        return bool(self)

    def ndimension(self) -> int:
        return self.dim()

    def nelement(self) -> int:
        return self.numel()

    @property
    def grad_dtype(self) -> _dtypes.dtype | None:
        """The dtype in which a leaf's gradients are summed, by default its own. With None they are not converted."""
        return _C._grad_dtype(self)

    @grad_dtype.setter
    def grad_dtype(self, dtype: _dtypes.dtype | None) -> None:
        _C._set_grad_dtype(self, dtype)

    def dim_order(self) -> tuple[int, ...]:
        """The axes, from the outermost in memory to the innermost."""
        if self.is_contiguous():
            return tuple(range(self.dim()))
        strides = self.stride()
        return tuple(sorted(range(self.dim()), key=lambda axis: (-strides[axis], -self.shape[axis])))

    def element_size(self) -> int:
        return self.dtype.itemsize

    def _is_view(self) -> bool:
        return self._base is not None

    squeeze_ = _in_place_form("squeeze")
    unsqueeze_ = _in_place_form("unsqueeze")
    transpose_ = swapaxes_ = swapdims_ = _in_place_form("transpose")
    t_ = _in_place_form("t")

    def resize_(self, *size: Any, memory_format: _dtypes.memory_format | None = None) -> Self:
        """Takes another shape over the memory from its first element on. If that is too small, the storage grows."""
        wanted = _C.ops.empty(*size, device="meta").contiguous(memory_format)
        if wanted.shape == self.shape and (memory_format is None or wanted.stride() == self.stride()):
            return self
        if self.requires_grad:
            raise RuntimeError("cannot resize variables that require grad")
        _C._resize(self, wanted.shape, wanted.stride())
        return self

    def resize_as_(self, other: "Tensor", *, memory_format: _dtypes.memory_format | None = None) -> Self:
        if memory_format is _dtypes.preserve_format:
            formats = _dtypes.contiguous_format, _dtypes.channels_last, _dtypes.channels_last_3d
            memory_format = next((each for each in formats if other.is_contiguous(each)), None)
        return self.resize_(other.shape, memory_format=memory_format)

    def polygamma(self, n: int) -> "Tensor":
        return _C.ops.polygamma(n, self)

    __div__ = _C.TensorBase.__truediv__
    _grad = vars(_C.TensorBase)["grad"]
    __lshift__ = _operator("bitwise_left_shift")
    __rshift__ = _operator("bitwise_right_shift")
    __ilshift__ = _operator("bitwise_left_shift_")
    __irshift__ = _operator("bitwise_right_shift_")
    __rlshift__ = _operator("bitwise_left_shift", reflected=True)
    __rrshift__ = _operator("bitwise_right_shift", reflected=True)

    def __reversed__(self) -> "Tensor":
        return self.flip(0)

    def __pos__(self) -> "Tensor":
        return self.positive()

    def where(self, condition: "Tensor", other: Any) -> "Tensor":
        return _C.ops.where(condition, self, other)

    def nonzero(self, *, as_tuple: bool = False) -> Any:
        """The coordinates of the elements that are not zero: one row for each, or one tensor for each axis."""
        if as_tuple:
            return _C.ops._nonzero_rows(self if self.dim() > 0 else self[None]).unbind(1)
        return _C.ops._nonzero_rows(self)

    def allclose(self, other: "Tensor", rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
        """Whether every element is within `atol + rtol * abs(other)` of its partner."""
        return bool(self.isclose(other, rtol, atol, equal_nan).all())

    def new_tensor(
        self, data: Any, *, dtype: _dtypes.dtype | None = None, device: Any = None, requires_grad: bool = False
    ) -> "Tensor":
        made = _C._from_data(data, dtype or self.dtype).to(device or self.device)
        return made.requires_grad_(requires_grad)


def _reduce_for_queue(tensor: Tensor) -> pickling.Reduced:
    return tensor._reduce_for_pickle(whole_storage=True) if tensor.is_shared() else tensor.__reduce_ex__(2)


_shared_memory.queue_reducers[Tensor] = _reduce_for_queue
_pickled_names.publish_methods(Tensor)
_default_override = vars(Tensor)["__torch_function__"].__func__
_C._TensorMeta = type(Tensor)  # Libraries derive their metaclasses from it.
_C._register_tensor(Tensor, overrides, _ops)

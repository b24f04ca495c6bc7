"""The `__torch_dispatch__` protocol, and `ops.aten`: the ops as subclasses and modes see them, below autograd."""

import enum
import functools
from typing import Any

from . import _C
from ._compat import unsupported
from .overrides import _ask_in_turn, _in_order_of_precedence

# Tensor subclasses register handlers for these, and checkpoint policies list them. Nothing here calls them.
_ABSENT = (
    "_pin_memory",
    "_scaled_dot_product_cudnn_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_mm",
    "_sparse_addmm",
    "_sparse_mm_reduce_impl",
)


class OpOverload:
    """One op, as `__torch_dispatch__` sees it. It has no separate overloads, so `aten.add.Tensor is aten.add`."""

    namespace = "aten"

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self._call = (
            unsupported.Unsupported(f"ops.aten.{name}", (), {"__module__": "pullback"})
            if name in _ABSENT
            else _C._aten[name]
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, overload: str) -> "OpOverload":
        if overload.startswith("_"):
            raise AttributeError(overload)
        return self

    def name(self) -> str:
        return f"aten::{self.__name__}"

    def __repr__(self) -> str:
        return f"aten.{self.__name__}.default"


_op_named = functools.cache(OpOverload)


class _Aten:
    def __getattr__(self, name: str) -> OpOverload:
        for spelling in (name, name.removeprefix("_")):
            if spelling in _C._aten or spelling in _ABSENT:
                return _op_named(spelling)
        raise AttributeError(f"Pullback has no op aten.{name}")


aten = _Aten()


# Libraries describe their compiled ops with these when they are imported. Nothing here dispatches by them.
DispatchKey = enum.Flag("DispatchKey", "CPU CUDA Meta Autograd AutocastCPU AutocastCUDA AutocastXPU AutocastMPS")
_C.DispatchKeySet = _C.DispatchKey = DispatchKey


def load_library(path: str) -> None:
    """Raises OSError, which tells libraries such as torchvision to do without their compiled ops."""
    raise OSError(f"cannot load {path}: it is compiled against PyTorch, and this is Pullback")


def _handles_dispatch(value: Any) -> bool:
    return isinstance(value, _C.TensorBase) and hasattr(type(value), "__torch_dispatch__")


def _dispatching_values(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return _in_order_of_precedence((*args, *kwargs.values()), _handles_dispatch)


def _call_subclasses(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _ask_in_turn("__torch_dispatch__", _dispatching_values(args, kwargs), _op_named(name), args, kwargs)

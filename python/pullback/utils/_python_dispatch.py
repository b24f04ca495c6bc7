"""Modes that see each op below autograd."""

from typing import Any, Self

from .. import _C, _ops


def is_traceable_wrapper_subclass(value: Any) -> bool:
    return hasattr(type(value), "__tensor_flatten__") and hasattr(type(value), "__tensor_unflatten__")


class TorchDispatchMode:
    """Within `with`, sees every primitive and fused op on this thread, those of backward passes too."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_dispatch__")

    def _handle(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        types = tuple(type(value) for value in _ops._dispatching_values(args, kwargs))
        result = self.__torch_dispatch__(_ops._op_named(name), types, args, kwargs)
        return _ops._call_subclasses(name, args, kwargs) if result is NotImplemented else result

    def __enter__(self) -> Self:
        native = _C._DispatchMode(self._handle)
        vars(self).setdefault("_entered", []).append(native)
        native.enter()
        return self

    def __exit__(self, *exception: object) -> None:
        vars(self)["_entered"][-1].exit()
        vars(self)["_entered"].pop()

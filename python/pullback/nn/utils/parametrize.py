"""Replaces a module's tensor by a function of other tensors, which is computed each time that it is read."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from ..._tensor import Tensor
from ...autograd import no_grad
from ..modules.container import ModuleDict, ModuleList
from ..modules.module import Module
from ..parameter import Parameter

_M = TypeVar("_M", bound=Module)
_caches: list[dict[tuple[int, str], Tensor]] = []


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Computes each parametrized tensor only once within the block."""
    _caches.append({})
    try:
        yield
    finally:
        _caches.pop()


def _inverted(parametrization: Module, value: Any) -> Any:
    """A parametrization without a `right_inverse` takes the value as it is."""
    with no_grad(), contextlib.suppress(NotImplementedError):
        if hasattr(parametrization, "right_inverse"):
            return parametrization.right_inverse(value)
    return value


class ParametrizationList(ModuleList):
    """The functions of one tensor in order, and what they start from: `original`, or `original0`, `original1`, ..."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe = unsafe
        start = self._start_for(original)
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        if self.is_tensor and start is not original:
            # The object stays, so that an optimizer which holds it goes on working.
            original.data = start
        for name, tensor in zip(self._names(), [original] if self.is_tensor else start, strict=True):
            if isinstance(original, Parameter):
                self.register_parameter(
                    name, original if tensor is original else Parameter(tensor, original.requires_grad)
                )
            else:
                self.register_buffer(name, tensor)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _start_for(self, value: Any) -> Any:
        for module in reversed(list(self)):
            value = _inverted(module, value)
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that the result is `value`."""
        start = self._start_for(value)
        for name, tensor in zip(self._names(), [start] if self.is_tensor else start, strict=True):
            getattr(self, name).data = tensor.detach()

    def forward(self) -> Tensor:
        first, *rest = self
        value: Tensor = first(*(getattr(self, name) for name in self._names()))
        for module in rest:
            value = module(value)
        return value


def _parametrized_property(name: str) -> property:
    def read(module: Module) -> Tensor:
        cache, key = _caches[0] if _caches else {}, (id(module), name)
        if key not in cache:
            cache[key] = module.parametrizations[name]()
        return cache[key]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module, protocol: int) -> NoReturn:
    raise RuntimeError("a parametrized module cannot be pickled; save its state_dict() instead")


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    replica: Module = object.__new__(type(module))
    memo[id(module)] = replica
    replica.__setstate__(copy.deepcopy(module.__getstate__(), memo))
    return replica


def _update_class(module: Module, base: type) -> None:
    """Properties belong to classes, so a module gets a subclass with one for each of its parametrized tensors."""
    members: dict[str, Any] = {name: _parametrized_property(name) for name in module.parametrizations}
    if members:
        members.update(__reduce_ex__=_refuse_pickling, __deepcopy__=_deep_copy)
        module.__class__ = type(f"Parametrized{base.__name__}", (base,), members)
    else:
        del module.parametrizations
        module.__class__ = base


def register_parametrization(module: _M, tensor_name: str, parametrization: Module, *, unsafe: bool = False) -> _M:
    """Computes a module's tensor by `parametrization`, which must keep its shape and dtype unless `unsafe` is set."""
    before, base = getattr(module, tensor_name, None), type_before_parametrizations(module)
    known = is_parametrized(module, tensor_name)
    if before is None or not (known or tensor_name in module._parameters or tensor_name in module._buffers):
        raise ValueError(f"{base.__name__} has no parameter, buffer or parametrized tensor {tensor_name!r}")
    parametrization.train(module.training)
    data = before.data
    chain = None if known else ParametrizationList([parametrization], before, unsafe)
    if not unsafe:
        after = parametrization(before) if chain is None else chain()
        if (after.shape, after.dtype) != (data.shape, data.dtype):
            before.data = data
            raise ValueError(
                f"the parametrization turns {data.dtype}{list(data.shape)} into {after.dtype}{list(after.shape)}; "
                "pass unsafe=True to allow that"
            )
    if chain is None:
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    delattr(module, tensor_name)
    module.parametrizations[tensor_name] = chain
    _update_class(module, base)
    return module


def remove_parametrizations(module: _M, tensor_name: str, leave_parametrized: bool = True) -> _M:
    """Leaves a plain tensor with the present value, or else with the original one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization of {tensor_name!r}")
    chain, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            tensor.data = chain().detach()
    elif leave_parametrized:
        tensor = chain().detach()
        if isinstance(chain.original0, Parameter):
            tensor = Parameter(tensor, chain.original0.requires_grad)
    else:
        raise ValueError(f"{tensor_name!r} is made of several tensors, so it has no original value to go back to")
    del module.parametrizations[tensor_name]
    _update_class(module, base)
    (module.register_parameter if isinstance(tensor, Parameter) else module.register_buffer)(tensor_name, tensor)
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the module computes this tensor, or without a name any tensor, by a parametrization."""
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def type_before_parametrizations(module: Module) -> type:
    """The class that the module had before it was parametrized."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)

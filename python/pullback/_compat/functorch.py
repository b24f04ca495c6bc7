"""`functorch`, the older name of `func`. `pullback run` provides it."""

import copy
from collections.abc import Sequence
from typing import Any

from .. import nn
from .._tensor import Tensor
from ..func import functional_call, grad, grad_and_value, hessian, jacfwd, jacrev, jvp, stack_module_state, vjp, vmap

__all__ = [
    "combine_state_for_ensemble",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "make_functional",
    "make_functional_with_buffers",
    "vjp",
    "vmap",
]


class FunctionalModuleWithBuffers(nn.Module):
    """Calls a module with the parameters and buffers that it is given."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.stateless_model = model
        self.names = [name for name, _ in (*model.named_parameters(), *model.named_buffers())]

    def forward(self, params: Sequence[Tensor], buffers: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        state = dict(zip(self.names, (*params, *buffers), strict=True))
        return functional_call(self.stateless_model, state, args, kwargs)


class FunctionalModule(FunctionalModuleWithBuffers):
    def forward(self, params: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return super().forward(params, (), *args, **kwargs)


def make_functional_with_buffers(model: nn.Module, disable_autograd_tracking: bool = False) -> tuple[Any, Any, Any]:
    """A function of (parameters, buffers, *arguments), and copies of the model's parameters and buffers."""
    twin = copy.deepcopy(model)
    if disable_autograd_tracking:
        twin.requires_grad_(False)
    return FunctionalModuleWithBuffers(twin), tuple(twin.parameters()), tuple(twin.buffers())


def make_functional(model: nn.Module, disable_autograd_tracking: bool = False) -> tuple[Any, Any]:
    function, parameters, buffers = make_functional_with_buffers(model, disable_autograd_tracking)
    if buffers:
        raise RuntimeError("make_functional: the model has buffers; use make_functional_with_buffers")
    return FunctionalModule(function.stateless_model), parameters


def combine_state_for_ensemble(models: Sequence[nn.Module]) -> tuple[Any, Any, Any]:
    parameters, buffers = stack_module_state(models)
    return make_functional_with_buffers(models[0])[0], tuple(parameters.values()), tuple(buffers.values())

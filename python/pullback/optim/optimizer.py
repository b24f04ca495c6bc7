"""The base class of optimizers."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .. import _pickled_names
from .._C import promote_types
from .._dtypes import float32
from .._parameters.gradients import clear_gradients
from .._tensor import Tensor
from ..autograd import enable_grad
from ..utils._foreach_utils import _group_tensors_by_device_and_dtype
from ..utils._pytree import tree_map
from ._hooks import Hooks, _with_step_hooks, register_optimizer_step_post_hook, register_optimizer_step_pre_hook

__all__ = ["Optimizer", "ParamsT", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook", "required"]

ParamsT = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
_Group = dict[str, Any]

# State that is one number for a parameter, with its first value.
_NUMBERS = {"step": 0, "mu_product": 1}

# The default of a setting that each group must give.
required = object()


class Optimizer(Hooks):
    """Parameters in groups that each have their own settings, and state for each parameter.

    `params` holds tensors, (name, tensor) pairs, or groups: dictionaries with those under "params", beside the settings
    that differ from `defaults`. A subclass overrides `step`.
    """

    _group_tensors_by_device_and_dtype = staticmethod(_group_tensors_by_device_and_dtype)

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of groups, but got one tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[_Group] = []
        entries: list[Any] = list(params)
        if not entries:
            raise ValueError("the optimizer got an empty parameter list")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _with_step_hooks(cls.step)  # type: ignore[method-assign]

    def _patch_step_function(self) -> None:
        """Wrappers that skip `__init__` call this. `step` has got its hooks with the class."""

    def add_param_group(self, param_group: _Group) -> None:
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, got {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must not come in a set: saved state is matched to them by their order")
        entries = [given] if isinstance(given, Tensor) else list(given)
        if entries and all(isinstance(entry, tuple) for entry in entries):
            param_group["param_names"] = [name for name, _ in entries]
            entries = [parameter for _, parameter in entries]
        for parameter in entries:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimizer can only update tensors, got {type(parameter).__name__}")
            if not (parameter.is_leaf or parameter.retains_grad):
                raise ValueError("an optimizer cannot update a non-leaf tensor, which gets no grad")
        if not set(entries).isdisjoint(self._all_parameters()):
            raise ValueError("a parameter appears in more than one parameter group")
        param_group["params"] = entries
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group did not give the required setting {name!r}")
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    @_with_step_hooks
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. `closure` computes them first, and its result is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            self._update_group(group)
        return loss

    def _update_group(self, group: _Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def state_dict(self) -> dict[str, Any]:
        """The groups and the state, with each parameter replaced by its position. Tensors are shared, not copied."""
        self._run_hooks("save_pre")
        positions = {parameter: i for i, parameter in enumerate(self._all_parameters())}
        gathered = {
            "state": {positions[key] if isinstance(key, Tensor) else key: value for key, value in self.state.items()},
            "param_groups": [
                {name: value for name, value in group.items() if name != "params"}
                | {"params": [positions[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._rewritten("save_post", gathered)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies the settings and state of an optimizer whose groups had as many parameters."""
        state_dict = self._rewritten("load_pre", dict(state_dict))
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes, sizes = ([len(group["params"]) for group in side] for side in (saved_groups, self.param_groups))
        if saved_sizes != sizes:
            raise ValueError(f"the saved parameter groups have sizes {saved_sizes}, but this optimizer's have {sizes}")
        saved_keys = (key for group in saved_groups for key in group["params"])
        parameters = dict(zip(saved_keys, self._all_parameters(), strict=True))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, saved in state_dict["state"].items():
            if key in parameters:
                state[parameters[key]] = _copied_for(parameters[key], saved, self._has_built_in_step())
            else:
                state[key] = copy.deepcopy(saved)
        groups = [
            {**group, **saved, "params": group["params"]}
            for group, saved in zip(self.param_groups, saved_groups, strict=True)
        ]
        self.__setstate__({"state": state, "param_groups": groups})
        self._run_hooks("load_post")

    def _has_built_in_step(self) -> bool:
        return type(self).step is Optimizer.step

    def _all_parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for i, group in enumerate(self.param_groups):
            if i > 0:
                lines.append("")
            lines.append(f"Parameter Group {i}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _copied_for(parameter: Tensor, state: dict[str, Any], is_built_in: bool) -> dict[str, Any]:
    """Floating state is widened to the parameter's dtype, and never rounded to half precision.

    The built-in rules keep float32 state beside any parameter that is not float64.
    """

    def converted(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return copy.deepcopy(value)
        dtype = float32 if is_built_in and value.is_floating_point() else value.dtype
        if value.is_floating_point() or value.is_complex():
            dtype = promote_types(dtype, parameter.dtype.to_real())
        return value.detach().to(parameter.device, dtype, copy=True)

    return {
        name: copy.deepcopy(value) if name in _NUMBERS else tree_map(converted, value) for name, value in state.items()
    }


_pickled_names.publish_exports(__name__)

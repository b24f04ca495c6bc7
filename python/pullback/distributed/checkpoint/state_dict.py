"""The state of models and optimizers, keyed by the parameters' names, which no kind of parallelism changes."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...nn import Module
from ...nn.parallel import DistributedDataParallel
from ...optim import ASGD, SGD, Adagrad, NAdam, Optimizer, Rprop, SparseAdam
from ...utils._pytree import tree_map_only
from .._groups import get_rank, is_initialized
from .._objects import broadcast_object_list
from ..optim import ZeroRedundancyOptimizer
from ..tensor import DTensor
from . import _optimizers
from ._placing import placed_like

_State = dict[str, Any]
_Optimizers = Optimizer | Iterable[Optimizer]
# What FullyShardedDataParallel puts into the names of parameters, but not into the keys of the state.
_SHARDED = "_fsdp_wrapped_module."


@dataclass
class StateDictOptions:
    full_state_dict: bool = False
    """Whole plain tensors instead of DTensors."""
    cpu_offload: bool = False
    """With `full_state_dict`, only the first rank gets the state."""
    ignore_frozen_params: bool = False
    keep_submodule_prefixes: bool = True
    """Changes nothing, as the state is always the whole model's."""
    strict: bool = True
    broadcast_from_rank0: bool = False
    """Only the first rank has the state that is to be set."""
    flatten_optimizer_state_dict: bool = False
    """One level of keys, such as "state.weight.step" and "param_groups.weight.lr"."""


def _plain_names(model: Module, names: Iterable[str]) -> dict[str, str]:
    """Each name as it would be without DistributedDataParallel."""
    wrappers = [
        f"{path}." if path else "" for path, part in model.named_modules() if isinstance(part, DistributedDataParallel)
    ]
    plain = {name: name for name in names}
    for prefix in reversed(wrappers):
        plain |= {
            name: prefix + shown.removeprefix(prefix + "module.")
            for name, shown in plain.items()
            if shown.startswith(prefix + "module.")
        }
    return plain


def _parameter_names(model: Module) -> dict[Tensor, str]:
    parameters = dict(model.named_parameters())
    return {parameters[name]: plain.replace(_SHARDED, "") for name, plain in _plain_names(model, parameters).items()}


def _as_asked(state: Any, options: StateDictOptions | None) -> Any:
    if options is None or not options.full_state_dict:
        return state
    gathered = tree_map_only(DTensor, DTensor.full_tensor, state)
    return {} if options.cpu_offload and is_initialized() and get_rank() != 0 else gathered


def _on_every_rank(state: _State, options: StateDictOptions | None) -> _State:
    box = [state]
    if options is not None and options.broadcast_from_rank0:
        broadcast_object_list(box, src=0)
    return box[0]


def _listed(optimizers: _Optimizers) -> list[Optimizer]:
    return [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)


def _state_of(optimizer: Optimizer, options: StateDictOptions | None) -> dict[Any, Any]:
    """The optimizer's state.

    For a built-in one that has not stepped yet, this makes the state that it would start from.

    Loading then finds tensors that are sharded as the parameters are. The optimizer itself is not changed.
    """
    if isinstance(optimizer, ZeroRedundancyOptimizer):
        if optimizer._consolidated is None and not (options is not None and options.full_state_dict):
            return _state_of(optimizer.optim, options)
        parameters = optimizer._all_parameters()
        return {parameters[position]: own for position, own in optimizer.state_dict()["state"].items()}
    if optimizer.state or not optimizer._has_built_in_step() or isinstance(optimizer, SparseAdam):
        return optimizer.state
    trial, state = copy.copy(optimizer), {}
    trial.state = defaultdict(dict)
    for group in optimizer.param_groups:
        for parameter in (each for each in group["params"] if each.requires_grad):
            dummy = _ops.zeros_like(parameter)
            dummy.grad = _ops.zeros_like(parameter)
            trial._update_group(group | {"params": [dummy]})
            if own := trial.state.pop(dummy, None):
                first = _first_values(optimizer, group)
                state[parameter] = {
                    name: None if first[name] is None else value.fill_(first[name]) for name, value in own.items()
                }
    return state


def _first_values(optimizer: Optimizer, group: _State) -> dict[str, float | None]:
    """What the state holds before the first step."""
    zeros = "acc_delta ax exp_avg exp_avg_sq exp_inf grad_avg max_exp_avg_sq momentum_buffer prev square_avg step"
    first: dict[str, float | None] = dict.fromkeys(zeros.split(), 0)
    match optimizer:
        case ASGD():
            first.update(mu=1, eta=float(group["lr"]))
        case Adagrad():
            first.update(sum=group["initial_accumulator_value"])
        case NAdam():
            first.update(mu_product=1)
        case SGD() if group["dampening"]:
            # The first gradient is not damped, so a buffer of zeros would not act like a missing one.
            first.update(momentum_buffer=None)
        case Rprop():
            first.update(step_size=float(group["lr"]))
    return first


def _saved_settings(saved_groups: list[_State], names: list[str], position: int, strict: bool) -> _State:
    """The settings for the group at `position`, whose parameters have these names."""
    by_name = {key: group for i, group in enumerate(saved_groups) for key in _optimizers.keys_of(group, i)}
    if not names:
        return _optimizers.settings_of(by_name.get(f"#{position}", {}))
    if strict and (missing := [name for name in names if name not in by_name]):
        raise ValueError(f"the optimizer's saved state has no parameter {missing[0]!r}")
    found = {name: _optimizers.settings_of(by_name[name]) for name in names if name in by_name}
    return _optimizers.common_settings(found) if found else {}


def get_model_state_dict(model: Module, *, options: StateDictOptions | None = None) -> _State:
    """The model's state, under the names that it has without parallel wrappers."""
    state = model.state_dict()
    if options is not None and options.ignore_frozen_params:
        parameters = model.named_parameters(remove_duplicate=False)
        frozen = {name.replace(_SHARDED, "") for name, each in parameters if not each.requires_grad}
        state = {name: value for name, value in state.items() if name not in frozen}
    return _as_asked({plain: state[name] for name, plain in _plain_names(model, state).items()}, options)


def set_model_state_dict(model: Module, model_state_dict: _State, *, options: StateDictOptions | None = None) -> Any:
    """Loads a state of `get_model_state_dict`. An unsharded tensor is sharded like the parameter that it goes into."""
    own = model.state_dict()
    names = {plain: name for name, plain in _plain_names(model, own).items()}
    given = {names.get(key, key): value for key, value in _on_every_rank(model_state_dict, options).items()}
    return model.load_state_dict(
        {name: placed_like(value, own.get(name)) for name, value in given.items()},
        strict=options is None or options.strict,
        assign=any(each.is_meta for each in model.parameters()),
    )


def get_optimizer_state_dict(
    model: Module, optimizers: _Optimizers, *, options: StateDictOptions | None = None
) -> _State:
    """The optimizers' state, keyed by the names of the model's parameters.

    A `ZeroRedundancyOptimizer` gives this rank's part, unless its state has been consolidated on this rank.
    """
    names = _parameter_names(model)
    state: _State = {"state": {}, "param_groups": []}
    for optimizer in _listed(optimizers):
        for key, own in _state_of(optimizer, options).items():
            name = names[key] if isinstance(key, Tensor) else key
            if name in state["state"]:
                raise ValueError(f"two of the optimizers have state for {name!r}; ask for each one's on its own")
            state["state"][name] = copy.copy(own) if isinstance(own, dict) else own
        state["param_groups"] += [
            group | {"params": [names[each] for each in group["params"]]} for group in optimizer.param_groups
        ]
    is_flat = options is not None and options.flatten_optimizer_state_dict
    return _as_asked(_optimizers.flattened(state) if is_flat else state, options)


def set_optimizer_state_dict(
    model: Module, optimizers: _Optimizers, optim_state_dict: _State, *, options: StateDictOptions | None = None
) -> None:
    """Loads state and settings by the names of the parameters. An unsharded tensor is sharded like its parameter."""
    names, saved = _parameter_names(model), _on_every_rank(optim_state_dict, options)
    if "param_groups" not in saved:
        saved = _optimizers.nested(saved)
    saved_names = {name for group in saved["param_groups"] for name in group["params"]}
    positions, strict = itertools.count(), options is None or options.strict
    for optimizer in _listed(optimizers):
        # What belongs to no parameter is the optimizer's own.
        groups, state = [], {key: own for key, own in saved["state"].items() if key not in saved_names}
        for group in optimizer.param_groups:
            own_names = [names[each] for each in group["params"]]
            settings = _saved_settings(saved["param_groups"], own_names, next(positions), strict)
            groups.append(settings | {"params": own_names})
            for name, parameter in zip(own_names, group["params"], strict=True):
                if name in saved["state"]:
                    state[name] = placed_like(saved["state"][name], parameter)
        optimizer.load_state_dict({"state": state, "param_groups": groups})


def get_state_dict(
    model: Module, optimizers: _Optimizers, *, options: StateDictOptions | None = None
) -> tuple[_State, _State]:
    """The results of `get_model_state_dict` and `get_optimizer_state_dict`."""
    return get_model_state_dict(model, options=options), get_optimizer_state_dict(model, optimizers, options=options)


def set_state_dict(
    model: Module,
    optimizers: _Optimizers,
    *,
    model_state_dict: _State,
    optim_state_dict: _State,
    options: StateDictOptions | None = None,
) -> Any:
    """Loads the two states that `get_state_dict` gives."""
    optimizers = _listed(optimizers)
    if optimizers and any(each.is_meta for each in model.parameters()):
        raise RuntimeError("set_state_dict: the optimizer would keep the parameters on meta; call to_empty first")
    set_optimizer_state_dict(model, optimizers, optim_state_dict, options=options)
    return set_model_state_dict(model, model_state_dict, options=options)

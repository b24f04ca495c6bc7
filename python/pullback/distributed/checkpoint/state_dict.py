"""The state of models and optimizers, keyed by the parameters' names, which no kind of parallelism changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...autograd import no_grad
from ...nn import Module
from ...nn.parallel import DistributedDataParallel
from ...optim import ASGD, Adagrad, NAdam, Optimizer, Rprop
from .._groups import get_rank, is_initialized
from .._objects import broadcast_object_list
from ..tensor import DTensor, distribute_tensor

_State = dict[str, Any]
_Optimizers = Optimizer | Iterable[Optimizer]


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
    return {parameters[name]: plain for name, plain in _plain_names(model, parameters).items()}


def _as_asked(state: Any, options: StateDictOptions | None) -> Any:
    def whole(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: whole(item) for key, item in value.items()}
        return value.full_tensor() if isinstance(value, DTensor) else value

    if options is None or not options.full_state_dict:
        return state
    gathered = whole(state)
    return {} if options.cpu_offload and is_initialized() and get_rank() != 0 else gathered


def _on_every_rank(state: _State, options: StateDictOptions | None) -> _State:
    box = [state]
    if options is not None and options.broadcast_from_rank0:
        broadcast_object_list(box, src=0)
    return box[0]


def _placed_like(value: Any, model: Any) -> Any:
    if (
        isinstance(model, DTensor)
        and isinstance(value, Tensor)
        and not isinstance(value, DTensor)
        and value.shape == model.shape
    ):
        return distribute_tensor(value.detach(), model.device_mesh, model.placements, src_data_rank=None)
    return value


def _listed(optimizers: _Optimizers) -> list[Optimizer]:
    return [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)


def _create_state(optimizer: Optimizer) -> None:
    """An optimizer makes its state in its first step, but a checkpoint needs tensors to load into."""
    parameters = [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]
    if optimizer.state or any(each.grad is not None for each in parameters):
        return
    rates = [(group, group["lr"]) for group in optimizer.param_groups if "lr" in group]
    for group, _ in rates:
        group["lr"] = 0.0
    for each in parameters:
        each.grad = _ops.zeros_like(each)
    optimizer.step()
    optimizer.zero_grad()
    for group, rate in rates:
        group["lr"] = rate
    with no_grad():
        for group in optimizer.param_groups:
            first = _first_values(optimizer, group)
            for state in (optimizer.state.get(each, {}) for each in group["params"]):
                for name in state.keys() & first.keys():
                    state[name] = state[name].fill_(first[name]) if isinstance(state[name], Tensor) else first[name]


def _first_values(optimizer: Optimizer, group: _State) -> dict[str, float]:
    """What the state holds before the first step. Names with other meanings elsewhere go by the optimizer's class."""
    zeros = "acc_delta ax exp_avg exp_avg_sq exp_inf grad_avg max_exp_avg_sq momentum_buffer prev square_avg step"
    first: dict[str, float] = dict.fromkeys(zeros.split(), 0)
    match optimizer:
        case ASGD():
            first.update(mu=1, eta=float(group["lr"]))
        case Adagrad():
            first.update(sum=group["initial_accumulator_value"])
        case NAdam():
            first.update(mu_product=1)
        case Rprop():
            first.update(step_size=float(group["lr"]))
    return first


def _flattened(state: _State) -> _State:
    flat = {f"state.{name}.{key}": value for name, own in state["state"].items() for key, value in own.items()}
    for group in state["param_groups"]:
        for name in group["params"]:
            flat |= {f"param_groups.{name}.{key}": value for key, value in group.items() if key != "params"}
    return flat


def _nested(flat: _State, optimizers: list[Optimizer], names: dict[Tensor, str]) -> _State:
    """Undoes `_flattened`. A group takes the settings of its first parameter."""
    known = set(names.values())
    parts: dict[str, dict[str, _State]] = {"state": {}, "param_groups": {}}
    for path, value in flat.items():
        part, *words = path.split(".")
        for cut in range(1, len(words)):
            if part in parts and (name := ".".join(words[:cut])) in known:
                parts[part].setdefault(name, {})[".".join(words[cut:])] = value
    groups = [
        parts["param_groups"][names[group["params"][0]]] if group["params"] else group
        for optimizer in optimizers
        for group in optimizer.param_groups
    ]
    return {"state": parts["state"], "param_groups": groups}


def get_model_state_dict(model: Module, *, options: StateDictOptions | None = None) -> _State:
    """The model's state, under the names that it has without parallel wrappers."""
    state = model.state_dict()
    if options is not None and options.ignore_frozen_params:
        frozen = {name for name, each in model.named_parameters(remove_duplicate=False) if not each.requires_grad}
        state = {name: value for name, value in state.items() if name not in frozen}
    return _as_asked({plain: state[name] for name, plain in _plain_names(model, state).items()}, options)


def set_model_state_dict(model: Module, model_state_dict: _State, *, options: StateDictOptions | None = None) -> Any:
    """Whole tensors are cut to fit."""
    own = model.state_dict()
    names = {plain: name for name, plain in _plain_names(model, own).items()}
    given = {names.get(key, key): value for key, value in _on_every_rank(model_state_dict, options).items()}
    return model.load_state_dict(
        {name: _placed_like(value, own.get(name)) for name, value in given.items()},
        strict=options is None or options.strict,
        assign=any(each.is_meta for each in model.parameters()),
    )


def get_optimizer_state_dict(
    model: Module, optimizers: _Optimizers, *, options: StateDictOptions | None = None
) -> _State:
    """The optimizers' state, keyed by the names of the model's parameters."""
    names = _parameter_names(model)
    state: _State = {"state": {}, "param_groups": []}
    for optimizer in _listed(optimizers):
        _create_state(optimizer)
        state["state"] |= {names[parameter]: dict(own) for parameter, own in optimizer.state.items()}
        state["param_groups"] += [
            group | {"params": [names[each] for each in group["params"]]} for group in optimizer.param_groups
        ]
    return _as_asked(_flattened(state) if options and options.flatten_optimizer_state_dict else state, options)


def set_optimizer_state_dict(
    model: Module, optimizers: _Optimizers, optim_state_dict: _State, *, options: StateDictOptions | None = None
) -> None:
    """State is matched by name, and groups by their order, or by name if the state is flattened."""
    names, saved = _parameter_names(model), _on_every_rank(optim_state_dict, options)
    listed = _listed(optimizers)
    if "param_groups" not in saved:
        saved = _nested(saved, listed, names)
    saved_groups = iter(saved["param_groups"])
    for optimizer in listed:
        groups = [
            settings | {"params": [names[each] for each in group["params"]]}
            for group, settings in zip(optimizer.param_groups, saved_groups, strict=False)
        ]
        state = {
            names[each]: {key: _placed_like(value, each) for key, value in saved["state"][names[each]].items()}
            for group in optimizer.param_groups
            for each in group["params"]
            if names[each] in saved["state"]
        }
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
    set_optimizer_state_dict(model, optimizers, optim_state_dict, options=options)
    return set_model_state_dict(model, model_state_dict, options=options)

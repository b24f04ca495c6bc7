"""The state of an optimizer within a checkpoint.

Which parameters have state, and what it consists of, depends on the steps that the optimizer has taken, and schedulers
add settings to its groups. So the checkpoint decides which entries are loaded, not the optimizer that is to take them.
"""

import bisect
import itertools
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from ..._C import ops as _ops
from ..._tensor import Tensor
from ..tensor import DTensor

_State = dict[str, Any]


def is_nested(state: Any) -> bool:
    """Whether it has the form of `Optimizer.state_dict()`, with positions or names for the parameters."""
    return (
        isinstance(state, MutableMapping)
        and isinstance(state.get("state"), Mapping)
        and are_groups(state.get("param_groups"))
    )


def are_groups(groups: Any) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and isinstance(group.get("params"), list) for group in groups
    )


def is_flat(state: Any) -> bool:
    """Whether `flattened` has made it."""
    return (
        isinstance(state, MutableMapping)
        and all(isinstance(key, str) and key.startswith(("state.", "param_groups.")) for key in state)
        and any(key.startswith("param_groups.") for key in state)
    )


def has_names(groups: list[_State]) -> bool:
    return all(isinstance(each, str) for group in groups for each in group["params"])


def keys_of(group: _State, position: int) -> list[str]:
    """The keys under which a group's settings are stored: its parameters' names, or its position if it has none.

    Positions alone would clash, because each pipeline stage has a different group at the same position.
    """
    return group["params"] or [f"#{position}"]


def settings_of(group: _State) -> _State:
    return {key: value for key, value in group.items() if key not in ("params", "param_names")}


def common_settings(by_parameter: dict[str, _State]) -> _State:
    """The settings that were saved for the parameters of one group."""
    (first, settings), *others = by_parameter.items()
    for name, other in others:
        for key in settings.keys() | other.keys():
            if repr(settings.get(key)) != repr(other.get(key)):
                raise ValueError(
                    f"{first} and {name} are in one group of the optimizer, but were saved with {key}="
                    f"{settings.get(key)} and {key}={other.get(key)}; group the parameters as they were grouped then"
                )
    return settings


def flattened(state: _State) -> _State:
    flat: _State = {}
    for name, own in state["state"].items():
        is_table = isinstance(own, Mapping)
        flat |= {f"state.{name}.{key}": value for key, value in own.items()} if is_table else {f"state.{name}": own}
    for position, group in enumerate(state["param_groups"]):
        for name in keys_of(group, position):
            flat |= {f"param_groups.{name}.{key}": value for key, value in settings_of(group).items()}
    return flat


def nested(flat: Mapping[str, Any]) -> _State:
    """Undoes `flattened`, but gives each parameter a group of its own."""
    groups: dict[str, _State] = {}
    for path, value in flat.items():
        if path.startswith("param_groups."):
            name, _, key = path.removeprefix("param_groups.").rpartition(".")
            groups.setdefault(name, {"params": [name]})[key] = value
    state: _State = {}
    for path, value in flat.items():
        if path.startswith("state."):
            name, key = _split(path.removeprefix("state."), groups)
            if key:
                state.setdefault(name, {})[key] = value
            else:
                state[name] = value
    return {"state": state, "param_groups": list(groups.values())}


def _split(path: str, names: Mapping[str, Any]) -> tuple[str, str]:
    """The one of `names` that `path` starts with, or else its first word, and the rest."""
    words = path.split(".")
    cut = next((cut for cut in range(len(words), 0, -1) if ".".join(words[:cut]) in names), 1)
    return ".".join(words[:cut]), ".".join(words[cut:])


class Contents:
    """What a checkpoint holds: the names of its values, and a tensor on `meta` for each of its tensors."""

    def __init__(self, tensors: Mapping[str, Tensor], values: Iterable[str]) -> None:
        self._tensors, self._values = tensors, set(values)
        self._names = sorted([*tensors, *self._values])

    def make_room(self, optimizer: MutableMapping[str, Any], prefix: str, parameters: Sequence[Tensor] = ()) -> None:
        """Gives the state of an optimizer the entries that were saved under `prefix`, for loading to fill.

        If its `parameters` are given, a new entry that has the shape of its parameter is sharded like it.
        """
        if is_flat(optimizer):
            self.make_room(whole := nested(optimizer), prefix)
            optimizer.clear()
            optimizer.update(flattened(whole))
            return
        groups, old = optimizer["param_groups"], optimizer["state"]
        if not has_names(groups):
            optimizer["param_groups"] = self._room_for(prefix + "param_groups", groups, missing=groups)
            own = {str(each): each for group in groups for each in group["params"]}
            saved = own
        else:
            for position, group in enumerate(groups):
                if (name := keys_of(group, position)[0]) and self._below(path := f"{prefix}param_groups.{name}"):
                    group.update(self._room_for(path, settings_of(group)))
                elif name.startswith("#"):  # Version 1 has nothing of a group without parameters.
                    groups[position] = {"params": group["params"]}
            own = {each: each for group in groups for each in group["params"]}
            saved = {path.rpartition(".")[0]: None for path in self._below(prefix + "param_groups")}
        # Load the entries of this optimizer's parameters, and those of no parameter. The rest are other ranks'.
        names = dict.fromkeys(_split(path, saved)[0] for path in self._below(prefix + "state"))
        keys = [own[name] for name in own if name in names] + [name for name in names if name not in saved]
        likes: dict[Any, Tensor] = dict(enumerate(parameters))
        optimizer["state"] = {
            key: self._room_for(f"{prefix}state.{key}", old.get(key), like=likes.get(key)) for key in keys
        }

    def fill_empty(self, container: dict[Any, Any] | list[Any], name: str) -> None:
        """Gives an empty container the entries that were saved under its name."""
        room = self._room_for(name, container, missing=())
        if isinstance(container, dict) and isinstance(room, dict):
            container.update(room)
        elif isinstance(container, list) and isinstance(room, list):
            container.extend(room)

    def _below(self, name: str) -> list[str]:
        """The rest of each saved name that starts with `name` and a dot."""
        prefix = name + "."
        later = (self._names[i] for i in range(bisect.bisect_left(self._names, prefix), len(self._names)))
        return [each.removeprefix(prefix) for each in itertools.takewhile(lambda each: each.startswith(prefix), later)]

    def _room_for(self, name: str, present: Any, missing: Any = None, like: Tensor | None = None) -> Any:
        """A value into which entry `name` can be loaded. It reuses `present` where it can, to keep its placements."""
        if (tensor := self._tensors.get(name)) is not None:
            if not isinstance(present, Tensor) and isinstance(like, DTensor) and like.shape == tensor.shape:
                return _ops.empty_like(like.detach(), dtype=tensor.dtype)
            if not isinstance(present, Tensor):
                return _ops.empty_like(tensor, device="cpu")
            return present if present.dtype is tensor.dtype else _ops.empty_like(present, dtype=tensor.dtype)
        if name in self._values:
            return None
        if not (paths := self._below(name)):
            return missing
        is_sequence = isinstance(present, list | tuple)
        items = dict(enumerate(present)) if is_sequence else present if isinstance(present, Mapping) else {}
        keys = {str(key): key for key in items}
        words = dict.fromkeys(_split(path, keys)[0] for path in paths)
        room = {word: self._room_for(f"{name}.{word}", items.get(keys.get(word)), like=like) for word in words}
        if not isinstance(present, Mapping) and words.keys() == set(map(str, range(len(words)))):
            ordered = [room[str(i)] for i in range(len(room))]
            return getattr(present, "_make", type(present))(ordered) if is_sequence else ordered
        return {keys.get(word, word): room[word] for word in (keys | words) if word in room}

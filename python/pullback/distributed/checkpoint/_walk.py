"""Flattens a state to dotted names."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._tensor import Tensor
from ...optim import Optimizer
from ...utils._pytree import tree_leaves
from . import _optimizers
from ._source import Source
from .stateful import Stateful


class Walk:
    """Finds the leaves of a state by their dotted names, and the objects that have to be given their state again."""

    def __init__(self, state: Any, source: Source | None = None) -> None:
        """For loading, `source` is the checkpoint."""
        self._source = source
        self.tensors: dict[str, Tensor] = {}
        self.values: dict[str, tuple[Any, Any]] = {}
        # The container of each value or tuple, which loading assigns to.
        self.replaced: dict[str, Any] = {}
        self.objects: list[Callable[[], object]] = []
        self._visit(state, "")

    def _visit(self, container: Any, prefix: str, parameters: Sequence[Tensor] = ()) -> None:
        is_optimizer = _optimizers.is_nested(container)
        if self._source is not None and (is_optimizer or _optimizers.is_flat(container)):
            self._source.contents.make_room(container, prefix, parameters)
        for key, value in container.items() if isinstance(container, Mapping) else enumerate(container):
            name = f"{prefix}{key}"
            if name in self.tensors or name in self.values:
                raise ValueError(f"the state has two entries named {name!r}")
            if isinstance(value, Tensor):
                self.tensors[name] = value
            elif is_optimizer and key == "state":
                self._visit(value, name + ".")
            elif key == "param_groups" and _names_parameters(value):
                self._visit_groups(value, name)
            elif isinstance(value, Stateful):
                self._visit_object(value, name)
            elif self._is_one_value(value, name):
                self.values[name] = container, key
                self.replaced[name] = container
            elif isinstance(value, tuple):
                self._visit_tuple(container, key, name)
            else:
                self._visit(value, name + ".")

    def _is_one_value(self, value: Any, name: str) -> bool:
        is_sequence = isinstance(value, list | tuple)
        if self._source is None or not self._source.is_pytorchs:
            return not value if isinstance(value, Mapping) else not (is_sequence and _holds_state(value))
        # Which containers PyTorch takes apart has changed between its releases, so the checkpoint decides.
        if self._source.has_value(name):
            return True
        if isinstance(value, dict | list) and not value:
            self._source.contents.fill_empty(value, name)
        return not isinstance(value, Mapping) and not (is_sequence and value)

    def _visit_tuple(self, container: Any, key: Any, name: str) -> None:
        """Its values load into a list, from which a new tuple is made."""
        old = container[key]
        items = list(old)
        self._visit(items, name + ".")
        self.replaced[name] = container

        def rebuild() -> None:
            if any(new is not item for new, item in zip(items, old, strict=True)):
                container[key] = getattr(old, "_make", type(old))(items)

        self.objects.append(rebuild)

    def _visit_groups(self, groups: list[dict[str, Any]], name: str) -> None:
        for position, group in enumerate(groups):
            settings = {key: _optimizers.settings_of(group) for key in _optimizers.keys_of(group, position)}
            for key, own in settings.items():
                self._visit(own, f"{name}.{key}.")
            self.objects.append(functools.partial(_set_settings, group, settings))

    def _visit_object(self, value: Stateful, name: str) -> None:
        state = value.state_dict()
        self._visit(state, name + ".", list(value._all_parameters()) if isinstance(value, Optimizer) else ())
        self.objects.append(functools.partial(value.load_state_dict, state))


def _set_settings(group: dict[str, Any], by_parameter: dict[str, dict[str, Any]]) -> None:
    group.update(_optimizers.common_settings(by_parameter))


def _names_parameters(groups: Any) -> bool:
    return _optimizers.are_groups(groups) and _optimizers.has_names(groups)


def _holds_state(value: Any) -> bool:
    return any(isinstance(leaf, Tensor | Stateful) for leaf in tree_leaves(value))

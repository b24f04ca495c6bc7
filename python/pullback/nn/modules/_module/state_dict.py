"""Saving and loading a module's state."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...._tensor import Tensor
from ....autograd import no_grad
from ....utils.hooks import RemovableHandle, _add_hook
from ...parameter import Parameter, is_lazy
from .members import Members
from .ties import ties_in

_EXTRA_STATE = "_extra_state"
# The child under which PyTorch's compiled module keeps the plain one.
_COMPILED = "_orig_mod"
_Hook = Callable[..., Any]
_HOOK_TABLES = (
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class _WithoutModule:
    """Calls a hook with all but its first argument. Unlike a closure, it can be pickled."""

    def __init__(self, hook: _Hook) -> None:
        self.hook = hook

    def __call__(self, module: object, *args: Any) -> Any:
        return self.hook(*args)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"
        return "<All keys matched successfully>"


class State(Members):
    """The part of `Module` that maps dotted names to its parameters and persistent buffers.

    A subclass adds other values by defining `get_extra_state()` and `set_extra_state(state)`, or changes the format by
    overriding `_save_to_state_dict` and `_load_from_state_dict`.
    """

    _version = 1

    def __init__(self) -> None:
        super().__init__()
        vars(self).update({table: OrderedDict() for table in _HOOK_TABLES})

    def register_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """`hook(module, prefix, keep_vars)` runs before the module is saved."""
        return self._add_state_hook("_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """`hook(module, state_dict, prefix, local_metadata)` may change the dictionary in place."""
        return self._add_state_hook("_state_dict_hooks", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """`hook` gets the module and then the arguments of `_load_from_state_dict`, and may change the dictionary."""
        return self._add_state_hook("_load_state_dict_pre_hooks", hook)

    def _register_load_state_dict_pre_hook(self, hook: _Hook, with_module: bool = False) -> RemovableHandle:
        return self.register_load_state_dict_pre_hook(hook if with_module else _WithoutModule(hook))

    def register_load_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """`hook(module, incompatible_keys)` may change the two lists of keys in place."""
        return self._add_state_hook("_load_state_dict_post_hooks", hook)

    def _add_state_hook(self, table: str, hook: _Hook) -> RemovableHandle:
        return _add_hook(vars(self).setdefault(table, OrderedDict()), hook)

    def _state_hooks(self, table: str) -> list[_Hook]:
        return list(vars(self).get(table, {}).values())

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The tensors share memory with the module's, and are detached unless `keep_vars` is set."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
        for hook in self._state_hooks("_state_dict_pre_hooks"):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_hooks("_state_dict_hooks"):
            if (replacement := hook(self, destination, prefix, metadata)) is not None:
                destination = replacement
        return destination

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies the values in, or with `assign` uses the given tensors themselves. `strict` requires equal keys.

        Tied weights stay tied, unless `assign` is given different values for them. The `_orig_mod.` that PyTorch puts
        into the keys of a compiled module is ignored.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a mapping, got {type(state_dict).__name__}")
        keys = IncompatibleKeys([], [])
        errors: list[str] = []
        entries, metadata = dict(state_dict), getattr(state_dict, "_metadata", {})
        if any(_COMPILED in str(key) for key in entries) and not self._has_descendant(_COMPILED):
            # Of two keys for one tensor, the longer stays, and is reported as unexpected.
            entries = {key if (plain := _uncompiled(key)) in entries else plain: entries[key] for key in entries}
            metadata = {_uncompiled(key): value for key, value in metadata.items()}

        def load(module: State, state: dict[str, Any], prefix: str) -> None:
            options = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
            module._load_from_state_dict(state, prefix, options, True, *keys, errors)
            for name, child in module._modules.items():
                if child is not None:
                    inner = f"{prefix}{name}."
                    load(child, {key: value for key, value in state.items() if key.startswith(inner)}, inner)
            for hook in module._state_hooks("_load_state_dict_post_hooks"):
                hook(module, keys)

        ties = ties_in(self) if assign else []
        load(self, entries, "")
        for tie in ties:
            tie.restore()
        if strict:
            for kind, names in (("Missing", keys.missing_keys), ("Unexpected", keys.unexpected_keys)):
                if names:
                    errors.append(f"{kind} key(s): {', '.join(map(repr, names))}")
        if errors:
            raise RuntimeError("\n  ".join([f"the state_dict does not fit this {type(self).__name__}:", *errors]))
        return keys

    def _has_descendant(self, name: str) -> bool:
        children = (child for child in self._modules.values() if child is not None)
        return name in self._modules or any(child._has_descendant(name) for child in children)

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers_set:
                yield name, tensor

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Saves this module's own state, without its children's."""
        for name, tensor in self._own_state():
            destination[prefix + name] = tensor if keep_vars else _detached(tensor)
        if type(self).get_extra_state is not State.get_extra_state:
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()

    def get_extra_state(self) -> Any:
        """A subclass returns here what `state_dict` is to hold besides tensors."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """A subclass takes back here what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state()")

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own state, without its children's, and appends what is wrong to the three lists."""
        for hook in self._state_hooks("_load_state_dict_pre_hooks"):
            hook(self, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        own = dict(self._own_state())
        names = [*own, _EXTRA_STATE] if type(self).set_extra_state is not State.set_extra_state else list(own)
        for name in names:
            key = prefix + name
            if key not in state_dict:
                if strict:
                    missing_keys.append(key)
            elif name not in own:
                self.set_extra_state(state_dict[key])
            elif is_lazy(own[name]) and _is_unsized(state_dict[key]):
                continue
            elif problem := _misfit(key, value := _as_scalar_for(own[name], state_dict[key]), own[name]):
                error_msgs.append(problem)
            elif local_metadata.get("assign_to_params_buffers"):
                setattr(self, name, _in_role_of(own[name], value))
            else:
                _copy_into(own[name], value)
        if strict:
            known = {prefix + name for name in names}
            children = tuple(f"{prefix}{name}." for name, child in self._modules.items() if child is not None)
            unexpected_keys.extend(
                key for key in state_dict if key.startswith(prefix) and not (key in known or key.startswith(children))
            )


def _uncompiled(key: str) -> str:
    return ".".join(part for part in key.split(".") if part != _COMPILED)


def _detached(tensor: Tensor) -> Tensor:
    return tensor._placeholder() if is_lazy(tensor) else tensor.detach()


def _is_unsized(value: object) -> bool:
    """Whether it is the state of a lazy layer that had yet to see an input."""
    return is_lazy(value) or (isinstance(value, Tensor) and value.shape == (0,))


def _copy_into(current: Tensor, value: Tensor) -> None:
    if is_lazy(current):
        current.materialize(value.shape)
    with no_grad():
        current.copy_(value)


def _as_scalar_for(current: Tensor, value: Any) -> Any:
    """A vector of one element may stand for a tensor without axes."""
    wants_scalar = not is_lazy(current) and current.dim() == 0
    return value[0] if wants_scalar and isinstance(value, Tensor) and value.shape == (1,) else value


def _misfit(key: str, value: object, current: Tensor) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key} must be a tensor, got {type(value).__name__}"
    if not is_lazy(current) and value.shape != current.shape:
        return f"size mismatch for {key}: got {list(value.shape)}, but the module has {list(current.shape)}"
    return None


def _in_role_of(current: Tensor, value: Tensor) -> Tensor:
    if not isinstance(current, Parameter):
        return value
    if isinstance(value, Parameter):
        return value.requires_grad_(current.requires_grad)
    return Parameter(value, current.requires_grad)

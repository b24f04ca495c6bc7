"""Keeps parameters that several modules hold tied, while one call after another replaces them by DTensors."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..._C import _distributed
from ..._parameters.replacements import note_replacement, replacements
from ..._tensor import Tensor
from ...nn import Module, Parameter


def replacement_for(original: Tensor, spread: Any) -> Any:
    """The parameter that takes the place of `original`, given its present value as the DTensor `spread`.

    If an earlier call has made a replacement with the same mesh and value, that one is returned, whatever its
    placements are. This is what keeps the parameter tied.
    """
    earlier: Any = replacements.get(id(original))
    if earlier is not None and _same_on_all_ranks(earlier, spread):
        return earlier
    made = Parameter(spread, original.requires_grad)
    vars(made)["_origin"] = object() if earlier is None else vars(earlier)["_origin"]
    note_replacement(original, made)
    return made


def _same_on_all_ranks(earlier: Any, spread: Any) -> bool:
    if any(getattr(earlier, name) != getattr(spread, name) for name in ("device_mesh", "shape", "dtype", "device")):
        return False
    if spread.is_meta:
        return True
    own, other = earlier.detach().to_local(), spread.detach().redistribute(placements=earlier.placements).to_local()
    answer = b"same" if own.allclose(other, rtol=0, atol=0, equal_nan=True) else b""
    for group in spread.device_mesh.get_all_groups():
        answer = min(_distributed.all_gather_bytes(answer, group._native))
    return bool(answer)


def tied_slots(module: Module) -> Iterator[list[tuple[Module, str]]]:
    """For each parameter that the module and its descendants hold more than once, its owners and its names in them."""
    holders: dict[int, list[tuple[Module, str]]] = {}
    for owner in module.modules():
        for name, parameter in owner._parameters.items():
            if parameter is not None:
                holders.setdefault(id(parameter), []).append((owner, name))
    return (slots for slots in holders.values() if len(slots) > 1)


def same_origin(parameters: Iterable[Tensor]) -> Tensor | None:
    """One of the parameters that has been made from the same original as another of them, if there is any."""
    found: dict[object, Tensor] = {}
    for parameter in parameters:
        origin = vars(parameter).get("_origin")
        if origin is not None and found.setdefault(origin, parameter) is not parameter:
            return parameter
    return None


class HeldAs:
    """Hooks that convert a tied DTensor parameter for each call of one module.

    The module sees the parameter under `placements`, or as a whole plain tensor if those are None.
    """

    def __init__(self, owner: Module, name: str, placements: Any) -> None:
        self._name, self._placements = name, placements
        self._held: list[Any] = []
        self._hooks = (
            owner.register_forward_pre_hook(self._convert),
            owner.register_forward_hook(self._restore, always_call=True),
        )
        vars(owner).setdefault("_held_as", {})[name] = self

    @staticmethod
    def is_gathered(owner: Module, name: str) -> bool:
        return name in vars(owner).get("_held_as", {}) and vars(owner)["_held_as"][name]._placements is None

    @staticmethod
    def undo(owner: Module, name: str) -> bool:
        """Returns whether the parameter was held so."""
        earlier = vars(owner).get("_held_as", {}).pop(name, None)
        for hook in earlier._hooks if earlier else ():
            hook.remove()
        return earlier is not None

    def _convert(self, owner: Module, _: object) -> None:
        held: Any = owner._parameters[self._name]
        converted = held.full_tensor() if self._placements is None else held.redistribute(placements=self._placements)
        self._held.append(held)
        owner._parameters[self._name] = converted

    def _restore(self, owner: Module, *_: object) -> None:
        if self._held:
            owner._parameters[self._name] = self._held.pop()

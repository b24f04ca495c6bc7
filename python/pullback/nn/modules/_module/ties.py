"""Keeping weights tied while the tensors that a model holds are replaced."""

from collections import defaultdict
from typing import Any, NamedTuple

from ...._tensor import Tensor
from .members import Members

_Slot = tuple[dict[str, Any], str]


class Tie(NamedTuple):
    """A tensor, and the entries of registries that all held it."""

    original: Tensor
    slots: list[_Slot]

    def restore(self) -> None:
        """Gives all the entries one replacement. If they were given different values, each keeps its own."""
        held = [registry[name] for registry, name in self.slots if registry.get(name) is not None]
        replacements = [tensor for tensor in held if tensor is not self.original]
        if replacements and all(_are_equal(replacements[0], other) for other in replacements[1:]):
            for registry, name in self.slots:
                if registry.get(name) is not None:
                    registry[name] = replacements[0]


def ties_in(model: Members) -> list[Tie]:
    slots: defaultdict[Tensor, list[_Slot]] = defaultdict(list)

    def visit(module: Members) -> None:
        for registry in (module._parameters, module._buffers):
            for name, tensor in registry.items():
                if tensor is not None:
                    slots[tensor].append((registry, name))
        for child in module._modules.values():
            if child is not None:
                visit(child)

    visit(model)
    return [Tie(tensor, holders) for tensor, holders in slots.items() if len(holders) > 1]


def _are_equal(a: Tensor, b: Tensor) -> bool:
    if (a.dtype, a.device, a.shape) != (b.dtype, b.device, b.shape):
        return False
    if a is b or a.is_meta:
        return True
    a, b = a.detach().to_dense(), b.detach().to_dense()
    return bool(((a == b) | (a.isnan() & b.isnan())).all())

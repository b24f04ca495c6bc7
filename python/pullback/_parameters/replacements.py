"""The DTensors that have taken the place of parameters in their modules."""

import weakref
from collections.abc import Iterable

from .._tensor import Tensor

# Maps the id of each original parameter to its replacement, for as long as the original lives. The replacement is held
# strongly: otherwise each rank's garbage collector would decide when an entry goes, and all ranks must have the same.
replacements: dict[int, Tensor] = {}


def note_replacement(original: Tensor, replacement: Tensor) -> None:
    if id(original) not in replacements:
        weakref.finalize(original, replacements.pop, id(original), None)
    replacements[id(original)] = replacement


def check_not_replaced(parameters: Iterable[Tensor]) -> None:
    """Raises if a parameter has no gradient because that has gone to its replacement."""
    for parameter in parameters:
        latest = parameter
        while id(latest) in replacements:
            latest = replacements[id(latest)]
        if parameter.grad is None and latest.grad is not None:
            raise RuntimeError(
                f"the optimizer has a parameter of shape {list(parameter.shape)} that has since been sharded, so it "
                "would train nothing. Make the optimizer after fully_shard or parallelize_module"
            )

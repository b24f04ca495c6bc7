"""Running functions of local tensors on DTensors, and mixing the two."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..._C import _distributed
from ..._tensor import Tensor
from ...utils._pytree import tree_flatten, tree_unflatten
from ..device_mesh import DeviceMesh
from ._dtensor import DTensor, Placements
from .placement_types import Placement, Shard


@contextmanager
def implicit_replication() -> Iterator[None]:
    """Within it, a plain tensor that meets a DTensor counts as replicated."""
    previous = _distributed.exchange_implicit_replication(True)
    try:
        yield
    finally:
        _distributed.exchange_implicit_replication(previous)


def local_map(
    func: Callable[..., Any] | None = None,
    out_placements: Any = None,
    in_placements: Sequence[Placements] | None = None,
    in_grad_placements: Sequence[Placements] | None = None,
    device_mesh: DeviceMesh | None = None,
    *,
    redistribute_inputs: bool = False,
) -> Callable[..., Any]:
    """A function that gives `func` the local parts of its DTensor arguments, and makes DTensors of the results.

    Each option has an entry for each leaf of the positional arguments or of the result; None stands for a non-tensor.
    The ranks exchange the sizes of sharded results, which may so be uneven.
    """
    if func is None:
        return lambda function: local_map(
            function,
            out_placements,
            in_placements,
            in_grad_placements,
            device_mesh,
            redistribute_inputs=redistribute_inputs,
        )
    is_single = out_placements is None or (len(out_placements) > 0 and isinstance(out_placements[0], Placement))

    @functools.wraps(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree_flatten(args)
        meshes = [leaf.device_mesh for leaf in leaves if isinstance(leaf, DTensor)]
        if not meshes:
            return func(*args, **kwargs)
        wanted, hints = _entries(in_placements, leaves, "in"), _entries(in_grad_placements, leaves, "in_grad")
        parts = [_local_part(*each, redistribute_inputs) for each in zip(leaves, wanted, hints, strict=True)]
        results, structure = tree_flatten(func(*tree_unflatten(parts, structure), **kwargs))
        layouts = _entries([out_placements] if is_single else out_placements, results, "out")
        for i, layout in enumerate(layouts):
            if isinstance(results[i], Tensor) != (layout is not None):
                raise ValueError(
                    f"local_map: out_placements must be given for the tensors alone, but not so for result {i}"
                )
            if layout is not None:
                results[i] = _distributed.from_uneven_local(results[i], (device_mesh or meshes[0])._native, layout)
        return tree_unflatten(results, structure)

    return mapped


def _entries(given: Sequence[Placements] | None, leaves: list[Any], role: str) -> Sequence[Placements]:
    if given is not None and len(given) != len(leaves):
        raise ValueError(f"local_map: {role}_placements has {len(given)} entries for {len(leaves)} values")
    return given or [None] * len(leaves)


def _local_part(value: Any, wanted: Placements, hint: Placements, may_move: bool) -> Any:
    if not isinstance(value, DTensor):
        return value
    if wanted is not None:
        wanted = tuple(
            Shard(each.dim + value.dim()) if isinstance(each, Shard) and each.dim < 0 else each for each in wanted
        )
        if wanted != value.placements and not may_move:
            raise ValueError(
                f"local_map: an argument has the placements {value.placements}, not {wanted}; "
                "pass redistribute_inputs=True to move it"
            )
        value = value.redistribute(placements=wanted)
    return value.to_local(grad_placements=hint)

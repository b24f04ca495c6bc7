"""Cutting a batch into microbatches, and joining their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...utils._pytree import tree_flatten, tree_unflatten


@dataclass(frozen=True)
class TensorChunkSpec:
    """The axis along which a tensor is cut. Any other spec in its place gives each microbatch the whole value."""

    split_dim: int

    @staticmethod
    def from_tuple(chunk_dims: Sequence[int]) -> tuple["TensorChunkSpec", ...]:
        return tuple(map(TensorChunkSpec, chunk_dims))

    @staticmethod
    def from_dict(chunk_dims: Mapping[str, int]) -> dict[str, "TensorChunkSpec"]:
        return {name: TensorChunkSpec(dim) for name, dim in chunk_dims.items()}


class _Replicate:
    """The spec of a value that is not cut."""


def _axes(value: Any, spec: Any) -> list[int | None]:
    """For each leaf, the axis to cut. A spec may stand for a whole subtree, and None for the default."""
    leaves = tree_flatten(value)[0]
    if isinstance(spec, Mapping) and isinstance(value, Mapping):
        return [axis for key, item in value.items() for axis in _axes(item, spec.get(key))]
    if isinstance(spec, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(spec):
            raise ValueError(f"the chunk spec {spec} does not have the structure of its values")
        return [
            axis
            for item, part in zip(value, spec, strict=True)
            for axis in _axes(item, _Replicate if part is None else part)
        ]
    axis = 0 if spec is None else spec.split_dim if isinstance(spec, TensorChunkSpec) else None
    return [axis if isinstance(leaf, Tensor) and leaf.dim() > 0 else None for leaf in leaves]


def _split(value: Any, spec: Any, chunks: int) -> list[Any]:
    leaves, structure = tree_flatten(value)
    columns = []
    for leaf, axis in zip(leaves, _axes(value, spec), strict=True):
        if axis is None:
            columns.append([leaf] * chunks)
            continue
        if leaf.shape[axis] < chunks:
            raise ValueError(f"axis {axis} of a tensor of shape {list(leaf.shape)} cannot fill {chunks} microbatches")
        least, longer = divmod(leaf.shape[axis], chunks)
        starts = [i * least + min(i, longer) for i in range(chunks + 1)]
        columns.append([leaf.narrow(axis, starts[i], starts[i + 1] - starts[i]) for i in range(chunks)])
    return [tree_unflatten([column[i] for column in columns], structure) for i in range(chunks)]


def split_args_kwargs_into_chunks(
    args: Sequence[Any],
    kwargs: dict[str, Any] | None,
    chunks: int,
    args_chunk_spec: Any = None,
    kwargs_chunk_spec: Any = None,
) -> tuple[list[tuple[Any, ...]], list[dict[str, Any]]]:
    """By default each tensor is cut along its first axis, the earlier pieces being the longer ones."""
    return _split(tuple(args), args_chunk_spec, chunks), _split(kwargs or {}, kwargs_chunk_spec, chunks)


def merge_chunks(chunks: Sequence[Any], chunk_spec: Any) -> Any:
    """Joins the results of microbatches along the axes in `chunk_spec`, by default the first.

    Without a spec, tensors with no axes are stacked. For any other value that was not cut, the first chunk's is taken.
    """
    columns = zip(*(tree_flatten(chunk)[0] for chunk in chunks), strict=True)
    merged = []
    for column, axis in zip(columns, _axes(chunks[0], chunk_spec), strict=True):
        if axis is not None:
            merged.append(_ops.cat(column, axis))
        elif chunk_spec is None and isinstance(column[0], Tensor):
            merged.append(_ops.stack(column))
        else:
            merged.append(column[0])
    return tree_unflatten(merged, tree_flatten(chunks[0])[1])

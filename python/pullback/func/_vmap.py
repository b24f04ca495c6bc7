"""`vmap`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._tensor import Tensor
from ..utils import _pytree as pytree


def randomness_named(name: str) -> Any:
    if name not in ("error", "same", "different"):
        raise RuntimeError(f"Only allowed values for randomness are 'error', 'different', or 'same'. Got {name}")
    return getattr(_C._functorch.Randomness, name)


def _dims_for(dims: Any, spec: pytree.TreeSpec, role: str) -> list[int | None]:
    flat = pytree._broadcast_prefix(dims, spec)
    if flat is None and spec.is_leaf() and isinstance(dims, tuple) and len(dims) == 1:
        flat = list(dims)
    if flat is None or not all(dim is None or isinstance(dim, int) for dim in flat):
        raise ValueError(f"vmap: {role}={dims} must be an int, None, or a structure of them that fits the values")
    return flat


def _placed(value: Any, has_batch: bool, dim: int | None, size: int) -> Any:
    if dim is None:
        if has_batch:
            raise ValueError("vmap: an output whose out_dim is None differs between the samples")
        return value
    if not isinstance(value, Tensor):
        raise ValueError(f"vmap: the function must only return Tensors, got {type(value)}; give it the out_dim None")
    whole = value if has_batch else value.expand(size, *value.shape)
    return whole.movedim(0, dim) if dim != 0 else whole


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Maps `func` over an axis of its positional arguments, by running each of its ops on the whole batch.

    `in_dims` and `out_dims` give that axis for each tensor, or None for a value that all samples share. With a
    `chunk_size`, that many samples run at a time.
    """
    mode = randomness_named(randomness)
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"vmap: chunk_size should be None or greater than 0, got {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, spec = pytree.tree_flatten(args)
        dims = {i: dim for i, dim in enumerate(_dims_for(in_dims, spec, "in_dims")) if dim is not None}
        for i, dim in dims.items():
            if not isinstance(leaves[i], Tensor):
                raise ValueError(f"vmap: got in_dim={dim} for an input of type {type(leaves[i])}; use None for it")
        tensors, axes = [leaves[i] for i in dims], list(dims.values())

        def run(batch: Sequence[Tensor]) -> tuple[list[Any], list[int | None], pytree.TreeSpec]:
            returned: list[Any] = []

            def flat(samples: tuple[Tensor, ...]) -> list[Tensor | None]:
                given = dict(zip(dims, samples, strict=True))
                result = func(*pytree.tree_unflatten((given.get(i, x) for i, x in enumerate(leaves)), spec), **kwargs)
                returned.extend(pytree.tree_flatten(result))
                return [value if isinstance(value, Tensor) else None for value in returned[0]]

            results, batched = _C._functorch.vmap(flat, batch, axes, mode)
            values, out_spec = returned
            placements = _dims_for(out_dims, out_spec, "out_dims")
            size = batch[0].size(axes[0])
            rows = zip(results, values, batched, placements, strict=True)
            return [_placed(v if t is None else t, flag, dim, size) for t, v, flag, dim in rows], placements, out_spec

        if chunk_size is None or not tensors:
            values, _, out_spec = run(tensors)
            return pytree.tree_unflatten(values, out_spec)
        start, parts = _C._default_generator.state, []
        for batch in zip(*(t.split(chunk_size, axis) for t, axis in zip(tensors, axes, strict=True)), strict=True):
            if randomness == "same":
                _C._default_generator.state = start
            values, placements, out_spec = run(batch)
            parts.append(values)
        columns = zip(zip(*parts, strict=True), placements, strict=True)
        return pytree.tree_unflatten((c[0] if dim is None else _C.ops.cat(c, dim) for c, dim in columns), out_spec)

    return mapped

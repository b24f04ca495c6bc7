"""The scan of an associative function."""

from collections.abc import Callable
from typing import Any

from .._C import ops as _ops
from .._tensor import Tensor
from ..func import vmap
from ..utils._pytree import tree_leaves, tree_map


def _interleaved(even: Tensor, odd: Tensor) -> Tensor:
    return _ops.cat([_ops.stack([even[: len(odd)], odd], 1).flatten(0, 1), even[len(odd) :]])


def _scan(combine: Callable[[Any, Any], Any], xs: Any, length: int) -> Any:
    """Scanning the pairs of neighbours gives the odd positions, and each even one is a step further."""

    def part(tree: Any, *bounds: int | None) -> Any:
        return tree_map(lambda leaf: leaf[slice(*bounds)], tree)

    if length < 2:
        return xs
    odd = _scan(combine, combine(part(xs, 0, -1, 2), part(xs, 1, None, 2)), length // 2)
    even = part(xs, 1)
    if length > 2:
        later = combine(part(odd, (length - 1) // 2), part(xs, 2, None, 2))
        even = tree_map(lambda first, rest: _ops.cat([first, rest]), even, later)
    return tree_map(_interleaved, even, odd)


def associative_scan(
    combine_fn: Callable[[Any, Any], Any], xs: Any, dim: int, reverse: bool = False, combine_mode: str = "pointwise"
) -> Any:
    """Each prefix of `xs` along `dim`, folded by `combine_fn`, in a logarithmic number of calls."""
    if combine_mode not in ("pointwise", "generic"):
        raise ValueError(f"associative_scan: combine_mode must be 'pointwise' or 'generic', got {combine_mode!r}")
    lengths = {leaf.size(dim) for leaf in tree_leaves(xs)}
    if len(lengths) != 1:
        raise ValueError(f"associative_scan: the tensors must have one size along dim {dim}, got {sorted(lengths)}")

    def ordered(leaf: Tensor) -> Tensor:
        return leaf.flip(0) if reverse else leaf

    combine = combine_fn if combine_mode == "pointwise" else vmap(combine_fn)
    scanned = _scan(combine, tree_map(lambda leaf: ordered(leaf.movedim(dim, 0)), xs), lengths.pop())
    return tree_map(lambda leaf: ordered(leaf).movedim(0, dim), scanned)

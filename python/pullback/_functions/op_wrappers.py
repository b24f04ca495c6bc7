"""Functions whose arguments or results an op's signature cannot describe. Each only rearranges them for an op."""

import itertools
import string
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _dtypes
from .._tensor import Tensor
from ..overrides import _named_result
from .creation import as_tensor

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "block_diag", "broadcast_shapes", "broadcast_tensors", "cartesian_prod",
    "einsum", "gradient", "histogram", "histogramdd", "lu", "meshgrid", "result_type", "tensordot", "unique",
    "unique_consecutive",
]  # fmt: skip

_ops = _C.ops


def _listed(values: tuple[Any, ...]) -> Sequence[Any]:
    """The values of a function that takes either separate arguments or one list of them."""
    return values[0] if len(values) == 1 and isinstance(values[0], list | tuple) else values


def einsum(*args: Any) -> Any:
    """`einsum("ij,jk->ik", a, b)`, or with numbers for subscripts `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and at least one operand, or an operand and its subscripts")
    if isinstance(args[0], str):
        return _ops._einsum(args[0], _listed(args[1:]))
    letters: dict[Any, str] = {...: "...", **dict(enumerate(string.ascii_uppercase + string.ascii_lowercase))}

    def spell(subscripts: Sequence[Any]) -> str:
        if not all(each in letters for each in subscripts):
            raise ValueError(f"einsum: subscripts must be ... or integers in [0, 52), got {subscripts}")
        return "".join(letters[each] for each in subscripts)

    equation = ",".join(map(spell, args[1::2]))
    if len(args) % 2:
        return _ops._einsum(f"{equation}->{spell(args[-1])}", args[:-1:2])
    return _ops._einsum(equation, args[::2])


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Any:
    """Contracts the last `dims` axes of `a` with the first of `b`, or the axes in two lists."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if dims < 0:
            raise RuntimeError(f"tensordot: dims must not be negative, got {dims}")
        dims = list(range(-dims, 0)), list(range(dims))
    return _ops._tensordot(a, b, *dims, out=out)


def meshgrid(*tensors: Any, indexing: str | None = None) -> Any:
    """For each vector, a view that repeats it over the grid that all of them span."""
    return _ops._meshgrid(_listed(tensors), indexing or "ij")


def broadcast_tensors(*tensors: Tensor) -> Any:
    """Views of the tensors, expanded to their common shape."""
    return _ops._broadcast_tensors(_listed(tensors))


def broadcast_shapes(*shapes: Any) -> Any:
    """The shape to which tensors of these shapes broadcast."""
    empties = [_ops.empty(shape, device="meta") for shape in shapes or [()]]
    return _ops._broadcast_tensors(empties)[0].shape


def cartesian_prod(*tensors: Tensor) -> Any:
    """One row for each way to pick an element from every vector."""
    return _ops._cartesian_prod(tensors)


def block_diag(*tensors: Tensor) -> Any:
    """A matrix with these along its diagonal, and zeros elsewhere."""
    return _ops._block_diag(tensors)


def _at_least(rank: int) -> Callable[..., Any]:
    def function(*tensors: Any) -> Any:
        """Each tensor, with axes of size 1 added if it has too few."""
        if len(tensors) == 1 and isinstance(tensors[0], Tensor):
            return _ops._atleast(tensors[0], rank)
        return tuple(_ops._atleast(tensor, rank) for tensor in _listed(tensors))

    return function


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (1, 2, 3))


def gradient(input: Tensor, *, spacing: Any = None, dim: Any = None, edge_order: int = 1) -> Any:
    """Estimates the derivative along each of `dim`. `spacing` is one step, or a step or coordinates for each."""
    dims = list(range(input.dim())) if dim is None else _listed((dim,))
    if not isinstance(spacing, list | tuple):
        spacing = [1 if spacing is None else spacing] * len(dims)
    steps = [each if isinstance(each, Tensor) else as_tensor(each, _dtypes.float64) for each in spacing]
    return _ops._gradient(input, steps, dims, edge_order)


def histogramdd(
    input: Tensor, bins: Any, range: Any = None, weight: Tensor | None = None, density: bool = False
) -> Any:
    """Counts the points in the last axis of `input`. `bins` holds a number of bins, or edges, for each coordinate."""
    if isinstance(bins, int):
        bins = [bins] * input.size(-1)
    if not any(isinstance(each, Tensor) for each in bins):
        bins = _ops._histogram_edges(input, bins, None if range is None else as_tensor(range, _dtypes.float64))
    counts = _ops._histogramdd(input, bins, weight, density)
    return _named_result("histogramdd", "hist bin_edges", (counts, tuple(bins)))


def histogram(
    input: Tensor, bins: Any = 100, *, range: Any = None, weight: Tensor | None = None, density: bool = False
) -> Any:
    """The counts and edges of `bins`, which is a number of equal bins or their edges."""
    counts, (edges,) = histogramdd(input.reshape(input.numel(), 1), [bins], range, weight, density)
    return _named_result("histogram", "hist bin_edges", (counts, edges))


def lu(input: Tensor, pivot: bool = True, get_infos: bool = False) -> Any:
    """The older spelling of `linalg.lu_factor_ex`."""
    found = _ops._linalg_lu_factor_ex(input, pivot=pivot)
    return found if get_infos else tuple(found[:2])


def _wanted(found: tuple[Tensor, ...], inverse: bool, counts: bool) -> Any:
    """`found` has the values, their inverse and their counts. The values alone come without a tuple."""
    return tuple(itertools.compress(found, (True, inverse, counts))) if inverse or counts else found[0]


def unique(
    input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    """The distinct elements, or slices along `dim`. They are always sorted."""
    return _wanted(_ops._unique(input, dim, False, bool(return_inverse)), return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    """One element, or slice along `dim`, from each run of equal ones."""
    return _wanted(_ops._unique(input, dim, True, bool(return_inverse)), return_inverse, return_counts)


def result_type(tensor: Any, other: Any) -> Any:
    """The dtype to which an op on these two tensors or numbers promotes them."""

    def representative(value: Any) -> Any:
        """An empty tensor that promotes as the value does: only its dtype counts, and whether it has dimensions."""
        return _ops.empty((0,) if value.dim() else (), dtype=value.dtype) if isinstance(value, Tensor) else value

    return _ops.mul(representative(tensor), representative(other)).dtype

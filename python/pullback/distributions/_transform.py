"""The base class of transforms, and the transforms that are made from others."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

from .._C import ops as _ops
from .._dtypes import Size
from .._tensor import Tensor
from . import constraints
from .constraints import Constraint, _with_event_dim
from .utils import _sum_rightmost, lazy_property

# Attributes that do not tell one function from another. `_last` is the cache in stored pickles.
_NOT_PARAMETERS = ("_cache_size", "_cached_x_y", "_last", "domain", "codomain", "bijective", "sign")


class Transform:
    """A function between two constraints. A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last call, so that inverting that result is exact.
    """

    domain: Any = constraints.real
    codomain: Any = constraints.real
    bijective: Any = False
    _cache_size = 0
    _cached_x_y: tuple[Any, Any] = None, None
    _inv = None  # For subclasses that remember their inverse.

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        super().__init__()

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(f"{self} changes the number of event axes; use domain.event_dim or codomain.event_dim")
        return int(self.domain.event_dim)

    @property
    def inv(self) -> "Transform":
        return _InverseTransform(self)

    # Unlike a property, this lets a subclass give an instance a sign of its own.
    @lazy_property
    def sign(self) -> Any:
        """For a monotone function of numbers, 1 where it increases and -1 where it decreases."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    def with_cache(self, cache_size: int = 1) -> Self:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, got {cache_size}")
        if cache_size == self._cache_size:
            return self
        cached = copy.copy(self)
        cached._cache_size, cached._cached_x_y = cache_size, (None, None)
        return cached

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        y: Tensor = self._cached_x_y[1]
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        x: Tensor = self._cached_x_y[0]
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    def forward_shape(self, shape: Size) -> Size:
        return shape

    def inverse_shape(self, shape: Size) -> Size:
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _same(a: Any, b: Any) -> bool:
    """Whether two transforms, or two of their attributes, are known to be equal."""
    if a is b:
        return True
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a == b
    if isinstance(a, Transform) and type(a).__eq__ not in (object.__eq__, _Comparable.__eq__):
        return a == b
    if type(a) is not type(b):
        return False
    if isinstance(a, Transform):
        ours, theirs = ({k: v for k, v in vars(each).items() if k not in _NOT_PARAMETERS} for each in (a, b))
        same_attributes = ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k]) for k in ours)
        return same_attributes and a.domain.event_dim == b.domain.event_dim
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, Tensor) and a.equal(b)


class _Comparable(Transform):
    """A transform that equals another of its class with the same attributes."""

    def __eq__(self, other: object) -> bool:
        return _same(self, other) if type(self).__eq__ is _Comparable.__eq__ else self is other

    def __hash__(self) -> int:
        return hash(type(self))


class _InverseTransform(_Comparable):
    """What `inv` gives. It shares the cache of the transform that it inverts."""

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._forward = transform

    @property
    def domain(self) -> Any:
        return self._forward.codomain

    @property
    def codomain(self) -> Any:
        return self._forward.domain

    @property
    def bijective(self) -> Any:
        return self._forward.bijective

    @property
    def sign(self) -> Any:
        return self._forward.sign

    @property
    def inv(self) -> Transform:
        return self._forward

    def with_cache(self, cache_size: int = 1) -> Any:
        return self._forward.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._forward._inv_call(x)

    def _inv_call(self, y: Tensor) -> Tensor:
        return self._forward(y)

    _call, _inverse = __call__, _inv_call

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Size) -> Size:
        return self._forward.inverse_shape(shape)

    def inverse_shape(self, shape: Size) -> Size:
        return self._forward.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._forward!r})"


def _cached(parts: Iterable[Transform], cache_size: int) -> list[Transform]:
    return [part.with_cache(cache_size) if cache_size else part for part in parts]


def _axes_gained(part: Transform) -> int:
    return int(part.codomain.event_dim - part.domain.event_dim)


class ComposeTransform(_Comparable):
    """Several transforms, applied from first to last. Each part keeps its own cache."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = _cached(parts, cache_size)

    def _input_event_dim(self) -> int:
        """The fewest event axes that leave each part enough of them."""
        needed = gained = 0
        for part in self.parts:
            needed = max(needed, part.domain.event_dim - gained)
            gained += _axes_gained(part)
        return needed

    @property
    def domain(self) -> Constraint:
        return _with_event_dim(self.parts[0].domain, self._input_event_dim()) if self.parts else constraints.real

    @property
    def codomain(self) -> Constraint:
        event_dim = self._input_event_dim() + sum(map(_axes_gained, self.parts))
        return _with_event_dim(self.parts[-1].codomain, event_dim) if self.parts else constraints.real

    @property
    def bijective(self) -> bool:
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    def with_cache(self, cache_size: int = 1) -> Any:
        if cache_size == self._cache_size:
            return self
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts], cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inv_call(self, y: Tensor) -> Tensor:
        return self.inv(y)

    _call, _inverse = __call__, _inv_call

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, event_dim = [], self._input_event_dim()
        for i, part in enumerate(self.parts, 1):
            after = y if i == len(self.parts) else part(x)
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, after), event_dim - part.domain.event_dim))
            x, event_dim = after, event_dim + _axes_gained(part)
        return sum(terms[1:], terms[0]) if terms else _ops.zeros_like(x)

    def forward_shape(self, shape: Size) -> Size:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Size) -> Size:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


class IndependentTransform(_Comparable):
    """Counts more trailing axes as part of another transform's event, so its log-determinant is summed over them."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.base_transform,) = _cached([base_transform], cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @property
    def domain(self) -> Constraint:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @property
    def codomain(self) -> Constraint:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    @property
    def bijective(self) -> Any:
        return self.base_transform.bijective

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _call(self, x: Tensor) -> Tensor:
        _require_axes(self, x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        _require_axes(self, y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Size) -> Size:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Size) -> Size:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"


def _require_axes(transform: Transform, shape: Sequence[int], count: int) -> None:
    if len(shape) < count:
        raise ValueError(f"{type(transform).__name__} needs at least {count} dimensions, got shape {list(shape)}")


class _ByParts(_Comparable):
    """A transform for each part of a tensor. `_parts` pairs them up."""

    transforms: list[Transform]
    dim: int

    @property
    def bijective(self) -> bool:
        return all(each.bijective for each in self.transforms)

    def _parts(self, value: Tensor) -> list[tuple[Transform, Tensor]]:
        raise NotImplementedError


class CatTransform(_ByParts):
    """A transform for each of the consecutive pieces along `dim`, which have these `lengths`."""

    def __init__(
        self, tseq: Iterable[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = _cached(tseq, cache_size), dim
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.transforms):
            raise ValueError(f"CatTransform: got {len(self.transforms)} transforms, but {len(self.lengths)} lengths")

    @property
    def length(self) -> int:
        return sum(self.lengths)

    @property
    def domain(self) -> Constraint:
        return constraints.cat([each.domain for each in self.transforms], self.dim, self.lengths)

    @property
    def codomain(self) -> Constraint:
        return constraints.cat([each.codomain for each in self.transforms], self.dim, self.lengths)

    def _parts(self, value: Tensor) -> list[tuple[Transform, Tensor]]:
        return list(zip(self.transforms, value.split(self.lengths, self.dim), strict=True))

    def _call(self, x: Tensor) -> Tensor:
        return _ops.cat([each(part) for each, part in self._parts(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return _ops.cat([each.inv(part) for each, part in self._parts(y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(each.log_abs_det_jacobian(before, after), self.event_dim - each.event_dim)
            for (each, before), (_, after) in zip(self._parts(x), self._parts(y), strict=True)
        ]
        axis = self.dim % x.dim()
        return _ops.cat(terms, axis) if axis < x.dim() - self.event_dim else sum(terms[1:], terms[0])


class StackTransform(_ByParts):
    """A transform for each slice along `dim`."""

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = _cached(tseq, cache_size), dim

    @property
    def domain(self) -> Constraint:
        return constraints.stack([each.domain for each in self.transforms], self.dim)

    @property
    def codomain(self) -> Constraint:
        return constraints.stack([each.codomain for each in self.transforms], self.dim)

    def _parts(self, value: Tensor) -> list[tuple[Transform, Tensor]]:
        if value.shape[self.dim] != len(self.transforms):
            raise ValueError(
                f"StackTransform: got {len(self.transforms)} transforms for dim {self.dim} of shape {list(value.shape)}"
            )
        return list(zip(self.transforms, value.unbind(self.dim), strict=True))

    def _call(self, x: Tensor) -> Tensor:
        return _ops.stack([each(part) for each, part in self._parts(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return _ops.stack([each.inv(part) for each, part in self._parts(y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        pairs = zip(self._parts(x), self._parts(y), strict=True)
        return _ops.stack([each.log_abs_det_jacobian(before, after) for (each, before), (_, after) in pairs], self.dim)

"""Invertible functions, with the logarithms of their Jacobians' determinants."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

from .._C import ops as _ops
from .._dtypes import Size
from .._tensor import Tensor
from ..nn import functional as F
from . import constraints
from .utils import _sum_rightmost, broadcast_all, probs_to_logits

_NOT_PARAMETERS = ("_cache_size", "_last", "domain", "codomain")


class Transform:
    """A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last call, so that inverting that result is exact.
    """

    domain: constraints.Constraint = constraints.real
    codomain: constraints.Constraint = constraints.real
    bijective = False
    sign: Any

    def __init__(self, cache_size: int = 0) -> None:
        super().__init__()
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._last: tuple[Any, Any] = None, None

    @property
    def event_dim(self) -> int:
        return self.domain.event_dim

    @property
    def inv(self) -> "Transform":
        return _Inverse(self)

    def with_cache(self, cache_size: int = 1) -> Self:
        cached = copy.copy(self)
        Transform.__init__(cached, cache_size)
        return cached

    def _same_as(self, other: "Transform") -> bool:
        """Whether both are known to be one function: they are of one class, with equal attributes."""
        ours, theirs = ({k: v for k, v in vars(each).items() if k not in _NOT_PARAMETERS} for each in (self, other))
        return (
            type(self) is type(other) and ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k]) for k in ours)
        )

    def __call__(self, x: Tensor) -> Tensor:
        return self._remembered(x, self._last[1] if x is self._last[0] else self._call(x))[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        return self._remembered(self._last[0] if y is self._last[1] else self._inverse(y), y)[0]

    def _remembered(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if self._cache_size:
            self._last = x, y
        return x, y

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


def _same(a: Any, b: Any) -> bool:
    """Whether two transforms, or two of their attributes, are known to be equal."""
    if a is b:
        return True
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a == b
    if type(a) is not type(b):
        return False
    if isinstance(a, Transform):
        return a.event_dim == b.event_dim and a._same_as(b)
    if isinstance(a, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, Tensor) and a.equal(b)


class _Inverse(Transform):
    def __init__(self, forward: Transform) -> None:
        super().__init__()
        self._forward = forward
        self.domain, self.codomain, self.bijective = forward.codomain, forward.domain, forward.bijective
        self.sign = getattr(forward, "sign", None)

    @property
    def inv(self) -> Transform:
        return self._forward

    def _call(self, x: Tensor) -> Tensor:
        return self._forward._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._forward(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Size) -> Size:
        return self._forward.inverse_shape(shape)

    def inverse_shape(self, shape: Size) -> Size:
        return self._forward.forward_shape(shape)


class ComposeTransform(Transform):
    """Several transforms, applied from first to last."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        self.bijective = all(part.bijective for part in parts)
        if parts:
            events = max(part.event_dim for part in parts)
            self.domain = constraints.independent(parts[0].domain, events - parts[0].event_dim)
            self.codomain = constraints.independent(parts[-1].codomain, events - parts[-1].event_dim)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total = _sum_rightmost(_ops.zeros_like(x), self.event_dim)
        for i, part in enumerate(self.parts, 1):
            after = y if i == len(self.parts) else part(x)
            total = total + _sum_rightmost(part.log_abs_det_jacobian(x, after), self.event_dim - part.event_dim)
            x = after
        return total

    def forward_shape(self, shape: Size) -> Size:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Size) -> Size:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape


class AffineTransform(Transform):
    """`loc + scale * x`."""

    bijective = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc = loc
        self.scale = scale
        self.domain = self.codomain = constraints.independent(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else math.copysign(1, self.scale)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(broadcast_all(y, self.scale)[1].abs().log(), self.event_dim)

    def forward_shape(self, shape: Size) -> Size:
        return broadcast_all(_ops.empty(()).expand(shape), self.loc, self.scale)[0].shape

    inverse_shape = forward_shape


class ExpTransform(Transform):
    """`exp(x)`, onto the positive numbers."""

    codomain = constraints.positive
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(Transform):
    """`sigmoid(x)`, onto (0, 1)."""

    codomain = constraints.unit_interval
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Tensor:
        return probs_to_logits(y, is_binary=True)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class TanhTransform(Transform):
    """`tanh(x)`, onto (-1, 1)."""

    codomain = constraints.interval(-1.0, 1.0)
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)


class SoftplusTransform(Transform):
    """`log(1 + exp(x))`, onto the positive numbers."""

    codomain = constraints.positive
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)

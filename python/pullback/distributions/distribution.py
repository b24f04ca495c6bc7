"""The base class of distributions."""

from collections.abc import Sequence
from typing import Any, Self

from .._C import ops as _ops
from .._dtypes import Size
from .._tensor import Tensor
from ..autograd import no_grad
from .constraints import Constraint, is_dependent
from .utils import _all_in_every_sample, broadcast_all, lazy_property

_Shape = Sequence[int]


def _no_support(distribution: "Distribution") -> Constraint:
    raise distribution._lacks("support")


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`."""

    has_rsample: Any = False
    has_enumerate_support: Any = False
    arg_constraints: dict[str, Constraint] = {}
    # Unlike a property, this lets a subclass give an instance a support of its own.
    support: Any = lazy_property(_no_support)
    _validate_args = __debug__

    def __init__(self, batch_shape: _Shape = (), event_shape: _Shape = (), validate_args: bool | None = None) -> None:
        self._batch_shape = Size(batch_shape)
        self._event_shape = Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self.arg_constraints.items() if self._validate_args else ():
            is_uncomputed = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
            if not is_dependent(constraint) and not is_uncomputed and (value := getattr(self, name, None)) is not None:
                self._require(constraint, value, f"parameter {name}")
        super().__init__()

    def _init_unchecked(self, batch_shape: _Shape, event_shape: _Shape, inner: "Distribution") -> None:
        """For a distribution whose parameters are those of an inner one, which has checked them."""
        Distribution.__init__(self, batch_shape, event_shape, False)
        del self._validate_args
        if "_validate_args" in vars(inner):
            self._validate_args = inner._validate_args

    def _init_with(self, validate_args: bool | None, **parameters: Tensor | float) -> None:
        """For distributions of numbers, whose parameters broadcast to the batch."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors, strict=True))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, got {value!r}")
        Distribution._validate_args = value

    def _given(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _require(self, constraint: Constraint, value: Tensor, what: str) -> None:
        holds = constraint.check(value)
        if not (holds.is_meta or _all_in_every_sample(holds) if isinstance(holds, Tensor) else holds):
            raise ValueError(
                f"Expected {what} of {type(self).__name__} to satisfy the constraint {constraint}, "
                f"but found invalid values:\n{value}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"the value must be a Tensor, got {type(value).__name__}")
        shape, events = (*self.batch_shape, *self.event_shape), len(self.event_shape)
        broadcasts = all(a == b or 1 in (a, b) for a, b in zip(value.shape[::-1], shape[::-1], strict=False))
        if not broadcasts or value.shape[value.dim() - events :] != self.event_shape:
            raise ValueError(f"a value of shape {list(value.shape)} does not fit samples of shape {list(shape)}")
        try:
            support = self.support
        except NotImplementedError:
            return
        if support is not None:
            self._require(support, value, "the value")

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    def _extended_shape(self, sample_shape: _Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _noise(self, draw: Any, sample_shape: _Shape, like: Tensor) -> Tensor:
        return draw(self._extended_shape(sample_shape), dtype=like.dtype, device=like.device)

    def _uniform(self, sample_shape: _Shape, like: Tensor) -> Tensor:
        return self._noise(_ops.rand, sample_shape, like)

    def expand(self, batch_shape: _Shape, _instance: Self | None = None) -> Self:
        """The same distribution over a larger batch, without a copy. A subclass may pass the object to fill in."""
        wider = self._get_checked_instance(type(self), _instance)
        for name, value in vars(self).items():
            if name not in vars(wider):
                vars(wider)[name] = self._wider(name, value, batch_shape)
        wider._batch_shape = Size(batch_shape)
        return wider

    def _get_checked_instance(self, cls: type, _instance: Self | None = None) -> Self:
        """The object that `cls.expand` fills in."""
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(
                f"{type(self).__name__} has an __init__ of its own, so it must also define expand"
            )
        return object.__new__(type(self)) if _instance is None else _instance

    def _wider(self, name: str, value: object, batch_shape: _Shape) -> object:
        """Expands an attribute to a larger batch.

        That applies to the tensors and distributions that start with this one's batch axes, unless the name says that
        they are not broadcast.
        """
        if not isinstance(value, Tensor | Distribution) or name.startswith("_unbroadcasted"):
            return value
        shape, axes = value.shape if isinstance(value, Tensor) else value.batch_shape, len(self._batch_shape)
        return value.expand(Size((*batch_shape, *shape[axes:]))) if shape[:axes] == self._batch_shape else value

    def sample_n(self, n: int) -> Tensor:
        return self.sample((n,))

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        """A sample that is differentiable in the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._log_prob(value)

    def _log_prob(self, value: Tensor) -> Tensor:
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._cdf(value)

    def _cdf(self, value: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        raise self._lacks("enumerate_support")

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        spread = values.view(-1, *(1,) * len(self._batch_shape), *self._event_shape)
        return spread.expand(self._extended_shape([-1])) if expand else spread

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not implement {name}")

    def __repr__(self) -> str:
        shown = (
            f"{name}: {value.shape if isinstance(value, Tensor) and value.numel() != 1 else value}"
            for name, value in self._given().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

"""For each constraint, a transform from unconstrained numbers onto it.

`biject_to` gives a bijection with a log-determinant, as sampling and variational inference need. `transform_to` may
give a cheaper function that is not injective, which is enough for optimisation.
"""

import math
from collections.abc import Callable
from typing import Any

from . import constraints, transforms
from .constraints import Constraint
from .transforms import AffineTransform, ComposeTransform, ExpTransform, SigmoidTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Calling it with a constraint gives the transform that was registered for the constraint's class."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Constraint | type[Constraint], factory: _Factory | None = None) -> Any:
        """`factory` makes a transform from a constraint. Without one, this is a decorator."""
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, Constraint):
            raise TypeError(f"register: expected a constraint or a class of them, got {constraint}")
        if factory is None:
            return lambda decorated: self.register(kind, decorated)
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


def _is_number(bound: Any, number: float) -> bool:
    return isinstance(bound, int | float) and bound == number


def _onto_range(constraint: Any) -> Transform:
    low, high = getattr(constraint, "lower_bound", -math.inf), getattr(constraint, "upper_bound", math.inf)
    open_below, open_above = _is_number(low, -math.inf), _is_number(high, math.inf)
    if open_below and open_above:
        return transforms.identity_transform
    if open_below or open_above:
        return ComposeTransform([ExpTransform(), AffineTransform(low, 1) if open_above else AffineTransform(high, -1)])
    if _is_number(low, 0) and _is_number(high, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _with_shared_rules() -> ConstraintRegistry:
    onto = ConstraintRegistry()
    half_lines = constraints.greater_than, constraints.greater_than_eq, constraints.less_than
    for kind in (type(constraints.real), *half_lines, constraints.interval, constraints.half_open_interval):
        onto.register(kind, _onto_range)
    onto.register(constraints.corr_cholesky, lambda _: transforms.CorrCholeskyTransform())
    onto.register(
        constraints.independent,
        lambda c: transforms.IndependentTransform(onto(c.base_constraint), c.reinterpreted_batch_ndims),
    )
    onto.register(constraints.cat, lambda c: transforms.CatTransform(map(onto, c.cseq), c.dim, c.lengths))
    onto.register(constraints.stack, lambda c: transforms.StackTransform(map(onto, c.cseq), c.dim))
    return onto


biject_to = _with_shared_rules()
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())

transform_to = _with_shared_rules()
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform())

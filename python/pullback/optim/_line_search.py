"""A line search for the strong Wolfe conditions: Nocedal and Wright's algorithms 3.5 and 3.6."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._tensor import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9


class Point(NamedTuple):
    step: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """The minimum of the cubic that has both points' values and slopes, clamped to the bounds."""
    d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
    if (square := d1 * d1 - a.slope * b.slope) >= 0:
        d2 = math.copysign(math.sqrt(square), b.step - a.step)
        if divisor := b.slope - a.slope + 2 * d2:
            step = b.step - (b.step - a.step) * (b.slope + d2 - d1) / divisor
            if math.isfinite(step):
                return min(max(step, low), high)
    return (low + high) / 2


def strong_wolfe(
    evaluate: Callable[[float], Point], start: Point, step: float, resolution: float, budget: int
) -> Point:
    """The first acceptable point, or the best one once the evaluations or the `resolution` in the step run out."""
    best, other = start, None
    for _ in range(budget):
        point = evaluate(step)
        previous = best
        if not point.loss <= start.loss + _DECREASE * step * start.slope or point.loss >= best.loss:
            other = point
        elif abs(point.slope) <= -_CURVATURE * start.slope:
            return point
        else:
            if point.slope * (1 if other is None else other.step - best.step) >= 0:
                other = best
            best = point
        if other is None:
            step = _cubic_minimum(previous, point, step + 0.01 * (step - previous.step), 10 * step)
            continue
        low, high = sorted((best.step, other.step))
        if high - low <= resolution:
            break
        margin = 0.1 * (high - low)
        step = _cubic_minimum(best, other, low + margin, high - margin)
    return best

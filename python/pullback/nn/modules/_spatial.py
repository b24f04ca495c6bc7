"""Settings that have one value for each spatial axis."""

from collections.abc import Iterable, Sequence

Sizes = int | Sequence[int]


def for_each_axis(setting: Sizes, axes: int) -> tuple[int, ...]:
    return tuple(setting) if isinstance(setting, Iterable) else (setting,) * axes

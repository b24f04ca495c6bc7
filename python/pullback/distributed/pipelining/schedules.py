"""Pipeline schedules.

With p ranks and one stage on each, rank r runs stage r. In a looped schedule it also runs stages r + p, r + 2p and so
on. In a V-shaped one it also runs stage 2p - 1 - r. A zero-bubble schedule splits each backward pass in two, and
computes the weights' gradients when the rank would otherwise be idle.
"""

import os
from collections.abc import Sequence
from typing import Any

from ... import _pickled_names
from ..._C import _distributed, _pipelining
from ._step import PipelineSchedule
from .stage import PipelineStage


class PipelineScheduleSingle(PipelineSchedule):
    """One stage on each rank."""

    def __init__(self, stage: PipelineStage, *args: Any, **options: Any) -> None:
        super().__init__(stage, *args, **options)


class PipelineScheduleMulti(PipelineSchedule):
    """Several stages on each rank."""


class ScheduleGPipe(PipelineScheduleSingle):
    """All the forward passes, and then all the backward passes."""

    _name = "gpipe"


class Schedule1F1B(PipelineScheduleSingle):
    """Forward and backward passes take turns, so that a rank holds few microbatches."""

    _name = "1f1b"


class ScheduleZBH1(PipelineScheduleSingle):
    """A zero-bubble schedule that needs as much memory as 1F1B."""

    _name = "zb-h1"


class ScheduleZBH2(PipelineScheduleSingle):
    """A zero-bubble schedule with twice the memory of 1F1B, and no idle time if all passes take equally long."""

    _name = "zb-h2"


class ScheduleInterleaved1F1B(PipelineScheduleMulti):
    """A looped schedule that goes depth first: a rank prefers to move earlier microbatches through its later stages."""

    _name = "interleaved-1f1b"


class ScheduleLoopedBFS(PipelineScheduleMulti):
    """A looped schedule that goes breadth first: a rank runs all microbatches through one stage before its next."""

    _name = "looped-bfs"


class ScheduleInterleavedZeroBubble(PipelineScheduleMulti):
    """A looped zero-bubble schedule."""

    _name = "interleaved-zb"


class ScheduleZBVZeroBubble(PipelineScheduleMulti):
    """A V-shaped zero-bubble schedule that needs as much memory as 1F1B."""

    _name = "zb-v"


class ScheduleDualPipeV(PipelineScheduleMulti):
    """A V-shaped schedule in which a rank's two stages alternate forward and backward passes."""

    _name = "dualpipe-v"


class ScheduleFromCSV(PipelineScheduleMulti):
    """A file's own list of actions, which also says how many microbatches there are. It is verified first."""

    def __init__(
        self, stages: PipelineStage | Sequence[PipelineStage], path: str | os.PathLike[str], *args: Any, **options: Any
    ) -> None:
        self._loaded = _pipelining.load_schedule(path)
        super().__init__(stages, self._loaded.microbatches, *args, **options)

    def _make_schedule(self) -> Any:
        return self._loaded


class ScheduleAutomatic(PipelineScheduleMulti):
    """Measures its second step, and then searches for the shortest schedule for those times.

    `memory_limit` counts the microbatches whose activations fit on a rank, by default as many as there are ranks.
    """

    def __init__(
        self,
        stages: PipelineStage | Sequence[PipelineStage],
        *args: Any,
        memory_limit: float | None = None,
        **options: Any,
    ) -> None:
        self._memory_limit, self._steps = memory_limit, 0
        super().__init__(stages, *args, **options)

    def _make_schedule(self) -> Any:
        indices = [stage.stage_index for stage in self._stages]
        is_v = len(indices) == 2 and sum(indices) == 2 * self._group.size() - 1
        # In the middle of an odd number of ranks, a V and a loop have the same stages.
        is_v = all(each == b"v" for each in _distributed.all_gather_bytes(b"v" if is_v else b"", self._group))
        self._name = "zb-h1" if len(indices) == 1 else "zb-v" if is_v else "interleaved-zb"
        return super()._make_schedule()

    def step(self, *args: Any, **kwargs: Any) -> Any:
        if self._steps == 2 and self._loss_fn is not None:
            self._executor.tune(self._memory_limit or self._group.size(), self._name)
        result = super().step(*args, **kwargs)
        self._steps += 1
        return result


def get_schedule_class(schedule_name: str) -> type[PipelineSchedule]:
    """The schedule with a name such as "1F1B" or "GPipe"."""
    classes = {name.removeprefix("Schedule"): value for name, value in globals().items() if name.startswith("Schedule")}
    classes |= {each.__name__: each for each in (PipelineScheduleSingle, PipelineScheduleMulti)}
    for name, found in classes.items():
        if name.lower() == schedule_name.lower():
            return found
    raise ValueError(f"there is no schedule {schedule_name!r}; the names are {', '.join(classes)}")


_pickled_names.publish(__name__, PipelineSchedule)

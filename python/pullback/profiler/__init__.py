"""Shows where a program's time and memory go, op by op.

Within `profile`, the extension times each op of the thread. This package adds the blocks that `record_function` labels,
and turns the events into a table or a trace.
"""

import contextlib
import enum
import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from .. import _C, _pickled_names
from ._events import EventList, FunctionEvent, nested

__all__ = ["ProfilerAction", "ProfilerActivity", "profile", "record_function", "schedule", "tensorboard_trace_handler"]

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU CUDA XPU MTIA HPU")
ProfilerActivity.__doc__ = "The kinds of device that a profile may name. Only the CPU has events."
ProfilerAction = enum.Enum("ProfilerAction", "NONE WARMUP RECORD RECORD_AND_SAVE")
ProfilerAction.__doc__ = "What a profile's schedule does in one step."


class _Recording(threading.local):
    """The labelled blocks that have ended on this thread, if a profiler is recording on it."""

    labels: list[FunctionEvent] | None = None


_recording = _Recording()


class record_function(contextlib.ContextDecorator):
    """Gives a block, or each call of a function, a row and a span of its own."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name = name
        self._starts: list[int] = []

    def __enter__(self) -> Self:
        self._starts.append(time.monotonic_ns())
        return self

    def __exit__(self, *exception: object) -> None:
        start = self._starts.pop()
        if _recording.labels is not None:
            _recording.labels.append(FunctionEvent(self.name, start, time.monotonic_ns()))


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], Any]:
    """After `skip_first` steps, `repeat` cycles (0 for no end), of each of which the last `active` steps are kept."""
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise AssertionError("schedule: `active` must be positive, and no count negative")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place + 1 < wait + warmup + active else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[["profile"], None]:
    """An `on_trace_ready` that writes each trace to a new file in `dir_name`."""

    def write(profiler: profile) -> None:
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        name = f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json"
        profiler.export_chrome_trace(Path(dir_name, f"{name}.gz" if use_gzip else name))

    return write


class profile:
    """Records the primitive and fused ops of the calling thread, those of backward passes too.

    An op's memory is that of its results. With a `schedule`, call `step` after each step of the program.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[["profile"], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.on_trace_ready, self.acc_events, self.step_num = on_trace_ready, acc_events, 0
        self._timer = _C._OpTimer(record_shapes)
        self._is_recording = False
        self._events = EventList()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _is_wanted(self) -> bool:
        return self.schedule(self.step_num) in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)

    def start(self) -> None:
        if self._is_recording or not self._is_wanted():
            return
        if _recording.labels is not None:
            raise RuntimeError("another profiler is already recording on this thread")
        self._timer.enter()
        self._is_recording, _recording.labels = True, []

    def stop(self) -> None:
        if not self._is_recording:
            return
        ops = [FunctionEvent(f"aten::{name}", *rest) for name, *rest in self._timer.exit()]
        events = nested(ops + (_recording.labels or []))
        self._is_recording, _recording.labels = False, None
        self._events = EventList([*self._events, *events]) if self.acc_events else events
        if self.on_trace_ready is not None:
            self.on_trace_ready(self)

    def step(self) -> None:
        ends_cycle = self.schedule(self.step_num) is ProfilerAction.RECORD_AND_SAVE
        self.step_num += 1
        if ends_cycle or not self._is_wanted():
            self.stop()
        self.start()

    def events(self) -> EventList:
        return self._events

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        return self._events.key_averages(group_by_input_shape)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that https://ui.perfetto.dev opens."""
        self._events.export_chrome_trace(path)


_pickled_names.publish(__name__, EventList, FunctionEvent)

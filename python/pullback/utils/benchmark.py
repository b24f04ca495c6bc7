"""Timing statements, with warm-up, repeats and a fixed number of threads."""

import contextlib
import dataclasses
import statistics
import sys
import textwrap
import timeit
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import _C

timer = timeit.default_timer


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    stmt: str
    setup: str
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1

    @property
    def title(self) -> str:
        return ": ".join(filter(None, (self.label or self.stmt, self.sub_label)))


def select_unit(seconds: float) -> tuple[str, float]:
    """The name of a unit that suits this many seconds, and its length."""
    units = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
    return next((unit for unit in units if seconds >= unit[1]), ("ns", 1e-9))


@dataclasses.dataclass(repr=False)
class Measurement:
    """The seconds that each block of `number_per_run` runs took. The statistics are for one run."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("task_spec"), name)

    @property
    def times(self) -> list[float]:
        return [seconds / self.number_per_run for seconds in self.raw_times]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.times)

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def iqr(self) -> float:
        low, _, high = statistics.quantiles(self.times, method="inclusive") if len(self.times) > 1 else (0, 0, 0)
        return high - low

    @staticmethod
    def merge(measurements: Iterable["Measurement"]) -> list["Measurement"]:
        """One measurement for each task."""
        times: dict[TaskSpec, list[float]] = {}
        for measurement in measurements:
            times.setdefault(measurement.task_spec, []).extend(measurement.times)
        return [Measurement(1, merged, task) for task, merged in times.items()]

    def __repr__(self) -> str:
        unit, scale = select_unit(self.median)
        count, threads = len(self.raw_times), self.task_spec.num_threads
        lines = [self.task_spec.title, *filter(None, [self.task_spec.description])]
        lines.append(f"  {'Median: ' * (count > 1)}{self.median / scale:.2f} {unit}")
        if count > 3:
            lines.append(f"  IQR:    {self.iqr / scale:.2f} {unit}")
        runs = f"{count} measurement{'s' * (count > 1)} of {self.number_per_run} runs"
        return "\n".join([*lines, f"  {runs}, {threads} thread{'s' * (threads > 1)}"])


class Timer:
    """Like `timeit.Timer`. The statement also sees this package as `torch`."""

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        global_setup: str = "",
        timer: Callable[[], float] = timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
    ) -> None:
        if not isinstance(stmt, str) or global_setup:
            raise ValueError("Timer: `stmt` must be a string of Python, which takes no `global_setup`")
        stmt, setup = (textwrap.dedent(code).strip() for code in (stmt, setup))
        self._timer = timeit.Timer(stmt, setup, timer, {"torch": sys.modules["pullback"], **(globals or {})})
        self._task = TaskSpec(stmt, setup, label, sub_label, description, env, num_threads)

    @contextlib.contextmanager
    def _threads(self) -> Iterator[None]:
        before = _C.get_num_threads()
        _C.set_num_threads(self._task.num_threads)
        try:
            yield
        finally:
            _C.set_num_threads(before)

    def timeit(self, number: int = 1_000_000) -> Measurement:
        with self._threads():
            self._timer.timeit(max(number // 100, 2))
            return Measurement(number, [self._timer.timeit(number)], self._task)

    def _measure_until(self, is_enough: Callable[[Measurement, float], bool], callback: Any) -> Measurement:
        with self._threads():
            # Blocks of a millisecond or more make the cost of reading the clock negligible.
            number = 1
            while self._timer.timeit(number) < 1e-3:
                number *= 10
            result, spent = Measurement(number, [], self._task), 0.0
            while not result.raw_times or not is_enough(result, spent):
                result.raw_times.append(self._timer.timeit(number))
                spent += result.raw_times[-1]
                if callback is not None:
                    callback(number, result.raw_times[-1])
            return result

    def blocked_autorange(self, callback: Any = None, min_run_time: float = 0.2) -> Measurement:
        """Times blocks of runs for `min_run_time` seconds."""
        return self._measure_until(lambda _, spent: spent >= min_run_time, callback)

    def adaptive_autorange(
        self, threshold: float = 0.1, *, min_run_time: float = 0.01, max_run_time: float = 10.0, callback: Any = None
    ) -> Measurement:
        """Goes on until the interquartile range is below `threshold` of the median."""

        def is_enough(result: Measurement, spent: float) -> bool:
            steady = spent >= min_run_time and len(result.raw_times) > 3 and result.iqr < threshold * result.median
            return steady or spent >= max_run_time

        return self._measure_until(is_enough, callback)


class Compare:
    """A table of medians for each label, with a row for each sub-label and a column for each description."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results = list(results)
        self._format = ".1f"

    def extend_results(self, results: Iterable[Measurement]) -> None:
        self._results += results

    def trim_significant_figures(self) -> None:
        self._format = ".0f"

    def colorize(self, rowwise: bool = False) -> None:
        """Changes nothing: the tables are plain text."""

    def _table(self, label: str | None, results: list[Measurement]) -> str:
        unit, scale = select_unit(min(result.median for result in results))
        columns = list(dict.fromkeys(result.description or "" for result in results))
        rows: dict[str, dict[str, str]] = {"": dict(zip(columns, columns, strict=True))}
        for result in sorted(results, key=lambda result: result.num_threads):
            name = " ".join(filter(None, (result.env, result.sub_label or result.stmt)))
            row = rows.setdefault(f"{name} ({result.num_threads} threads)", {})
            row[result.description or ""] = format(result.median / scale, self._format)
        cells = [[name, *(row.get(column, "") for column in columns)] for name, row in rows.items()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  |  ".join(map(str.rjust, line, widths)) for line in cells]
        return "\n".join(
            [f"[{f' {label or unit} '.center(len(lines[0]) - 2, '-')}]", *lines, f"Times are in {unit}.\n"]
        )

    def __str__(self) -> str:
        merged = Measurement.merge(self._results)
        labels = dict.fromkeys(result.label for result in merged)
        return "\n".join(self._table(label, [r for r in merged if r.label == label]) for label in labels)

    def print(self) -> None:
        print(self)

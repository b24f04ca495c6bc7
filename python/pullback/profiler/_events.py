"""What a profiler has recorded, as a table or a trace."""

import dataclasses
import gzip
import json
import os
from pathlib import Path
from typing import Any

from ..serialization._files import replacing


@dataclasses.dataclass
class FunctionEvent:
    """One op or labelled block, or the sum of `count` of them. Totals are in microseconds and bytes."""

    key: str
    start_ns: int = 0
    end_ns: int = 0
    self_cpu_memory_usage: int = 0
    live_bytes: int | None = None
    input_shapes: list[list[int]] = dataclasses.field(default_factory=list)
    count: int = 1

    def __post_init__(self) -> None:
        self.name = self.key
        self.cpu_time_total = self.self_cpu_time_total = (self.end_ns - self.start_ns) / 1000
        self.cpu_memory_usage = self.self_cpu_memory_usage
        self.cpu_parent: FunctionEvent | None = None

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / self.count


_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1}
_SUMMED = ("count", "cpu_time_total", "self_cpu_time_total", "cpu_memory_usage", "self_cpu_memory_usage")


def nested(events: list[FunctionEvent]) -> "EventList":
    """Orders the events by time.

    An event that encloses others gets their memory added, and their time taken from its own.
    """
    ordered = EventList(sorted(events, key=lambda event: (event.start_ns, -event.end_ns)))
    enclosing: list[FunctionEvent] = []
    for event in ordered:
        while enclosing and enclosing[-1].end_ns < event.end_ns:
            enclosing.pop()
        if enclosing:
            event.cpu_parent = enclosing[-1]
            enclosing[-1].self_cpu_time_total -= event.cpu_time_total
        for outer in enclosing:
            outer.cpu_memory_usage += event.self_cpu_memory_usage
        enclosing.append(event)
    return ordered


def _duration(microseconds: float, unit: str | None) -> str:
    unit = unit or ("s" if microseconds >= 1e6 else "ms" if microseconds >= 1e3 else "us")
    return f"{microseconds / _MICROSECONDS_IN[unit]:.3f}{unit}"


def _size(count: int) -> str:
    units = ("B", "KB", "MB", "GB")
    power = min(max(count.bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{count / 1024**power:.{2 if power else 0}f} {units[power]}"


class EventList(list[FunctionEvent]):
    """Recorded events, which can be summed by name and printed as a table."""

    @property
    def self_cpu_time_total(self) -> float:
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(self, group_by_input_shape: bool = False) -> "EventList":
        """One event for each name, or for each name and list of shapes."""
        sums: dict[tuple[str, str], FunctionEvent] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shape else []
            total = sums.setdefault((event.key, str(shapes)), FunctionEvent(event.key, input_shapes=shapes, count=0))
            if total.count == 0:
                total.cpu_parent = event.cpu_parent
            for field in _SUMMED:
                setattr(total, field, getattr(total, field) + getattr(event, field))
        return EventList(sums.values())

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """`sort_by` names an attribute of the events, such as "self_cpu_time_total" or "cpu_memory_usage"."""
        events = [event for event in self if event.cpu_parent is None or not top_level_events_only]
        # What ran on another device took no time.
        if sort_by and not any(device in sort_by for device in ("cuda", "xpu", "device")):
            events.sort(key=lambda event: getattr(event, sort_by), reverse=True)
        total = self.self_cpu_time_total
        rows = [
            {
                "Name": event.key[:max_name_column_width],
                "Self CPU %": f"{event.self_cpu_time_total / (total or 1):.2%}",
                "Self CPU": _duration(event.self_cpu_time_total, time_unit),
                "CPU total": _duration(event.cpu_time_total, time_unit),
                "CPU time avg": _duration(event.cpu_time, time_unit),
                "CPU Mem": _size(event.cpu_memory_usage),
                "Self CPU Mem": _size(event.self_cpu_memory_usage),
                "# of Calls": str(event.count),
                "Input Shapes": str(event.input_shapes or "")[:max_shapes_column_width],
            }
            for event in (events if row_limit < 0 else events[:row_limit])
        ]
        if not rows:
            return ""
        used = [title for title in rows[0] if any(row[title] for row in rows)]
        widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in used}
        rule = {title: "-" * width for title, width in widths.items()}
        lines = [rule, {title: title for title in used}, rule, *rows, rule]
        text = "\n".join("  ".join(line[title].rjust(widths[title]) for title in used) for line in lines)
        return "\n".join(filter(None, [header, text, f"Self CPU time total: {_duration(total, time_unit)}\n"]))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """A span for each event, and a counter of the memory in tensors. A name that ends in `.gz` is compressed."""
        where = {"pid": os.getpid(), "tid": 0}
        trace: list[dict[str, Any]] = []
        for event in self:
            details = {"Input Dims": event.input_shapes, "Bytes": event.cpu_memory_usage}
            span = {"name": event.key, "ts": event.start_ns / 1000, "dur": event.cpu_time_total, "args": details}
            trace.append({"ph": "X", "cat": "user_annotation" if event.live_bytes is None else "cpu_op"} | span | where)
            if event.live_bytes is not None:
                level = {"name": "memory", "ts": event.end_ns / 1000, "args": {"bytes": event.live_bytes}}
                trace.append({"ph": "C"} | level | where)
        data = json.dumps({"traceEvents": trace, "displayTimeUnit": "ms"}).encode()
        with replacing(Path(path)) as file:
            file.write(gzip.compress(data) if Path(path).suffix == ".gz" else data)

"""The older spelling of `profiler`."""

from typing import Any

from .. import _accelerator, profiler
from ..profiler import record_function
from ..profiler._events import EventList

__all__ = ["EventList", "profile", "record_function"]

emit_nvtx = _accelerator.unchanged


class profile(profiler.profile):
    """The older spelling of `profiler.profile`."""

    def __init__(self, enabled: bool = True, *, record_shapes: bool = False, **ignored: Any) -> None:
        action = profiler.ProfilerAction.RECORD if enabled else profiler.ProfilerAction.NONE
        super().__init__(schedule=lambda step: action, record_shapes=record_shapes)

    def table(self, *args: Any, **kwargs: Any) -> str:
        return self.events().table(*args, **kwargs)

    __str__ = table

"""The older spelling of `profiler`."""

from typing import Any

from .. import profiler
from .._compat import accelerator as _accelerator
from ..profiler import record_function
from ..profiler._events import EventList

__all__ = ["EventList", "profile", "record_function"]

emit_nvtx = _accelerator.unchanged


class profile(profiler.profile):
    """The older spelling of `profiler.profile`."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cpu: bool = True,
        use_cuda: bool = False,
        use_device: str | None = None,
        use_kineto: bool = False,
        experimental_config: Any = None,
        **options: Any,
    ) -> None:
        action = profiler.ProfilerAction.RECORD if enabled and use_cpu else profiler.ProfilerAction.NONE
        super().__init__(schedule=lambda step: action, **options)

    def table(self, *args: Any, **kwargs: Any) -> str:
        return self.events().table(*args, **kwargs)

    __str__ = table

"""The older spelling of `amp` for the CPU."""

import functools

from .. import _dtypes, amp


class autocast(amp.autocast):
    def __init__(self, enabled: bool = True, dtype: _dtypes.dtype | None = None, cache_enabled: bool = True) -> None:
        super().__init__("cpu", dtype, enabled)


class GradScaler(amp.GradScaler):
    __init__ = functools.partialmethod(amp.GradScaler.__init__, "cpu")

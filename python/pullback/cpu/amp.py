"""The older spelling of `amp` for the CPU."""

import functools

from .. import _dtypes, amp


class autocast(amp.autocast):
    """`amp.autocast` for the CPU."""

    def __init__(self, enabled: bool = True, dtype: _dtypes.dtype | None = None, cache_enabled: bool = True) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`amp.GradScaler` for the CPU."""

    __init__ = functools.partialmethod(amp.GradScaler.__init__, "cpu")

"""The older spelling of `amp` for CUDA, where it changes nothing."""

import functools

from .. import _dtypes, amp

custom_fwd = functools.partial(amp.custom_fwd, device_type="cuda")
custom_bwd = functools.partial(amp.custom_bwd, device_type="cuda")


class autocast(amp.autocast):
    """`amp.autocast` for CUDA, which leaves CPU tensors as they are."""

    def __init__(self, enabled: bool = True, dtype: _dtypes.dtype | None = None, cache_enabled: bool = True) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`amp.GradScaler` for CUDA."""

    __init__ = functools.partialmethod(amp.GradScaler.__init__, "cuda")

"""There is no MPS device."""

from ._compat.accelerator import device_count, do_nothing, is_available

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "synchronize"]

empty_cache = manual_seed = synchronize = do_nothing

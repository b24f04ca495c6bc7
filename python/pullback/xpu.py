"""There is no XPU device."""

from ._compat.accelerator import device_count, do_nothing, is_available

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all", "synchronize"]

is_current_stream_capturing = is_available
empty_cache = manual_seed = manual_seed_all = synchronize = do_nothing

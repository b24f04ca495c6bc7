"""There is no MPS device."""

from ._accelerator import device_count, do_nothing, is_available

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all", "synchronize"]

empty_cache = manual_seed = manual_seed_all = synchronize = do_nothing

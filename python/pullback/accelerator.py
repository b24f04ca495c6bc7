"""There is no accelerator."""

from ._compat.accelerator import device_count, do_nothing, is_available, refuse

__all__ = ["current_accelerator", "current_device_index", "device_count", "empty_cache", "is_available", "synchronize"]

current_accelerator = empty_cache = synchronize = do_nothing
current_device_index = set_device_index = refuse

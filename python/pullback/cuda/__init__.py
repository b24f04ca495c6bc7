"""Stands in for `torch.cuda`, so that a script that checks for a GPU takes its path for the CPU.

Queries report that there is no device, settings change nothing, and any attempt to use a device raises. The functions
come from `_compat.accelerator`.
"""

# mypy: implicit-reexport

import contextlib

from .._C import OutOfMemoryError
from .._compat import accelerator as _accelerator
from .._compat.accelerator import device_count, is_available

is_initialized = is_bf16_supported = is_tf32_supported = is_current_stream_capturing = is_available
manual_seed = manual_seed_all = seed = seed_all = set_rng_state_all = _accelerator.do_nothing
empty_cache = ipc_collect = synchronize = reset_peak_memory_stats = reset_max_memory_allocated = _accelerator.do_nothing
memory_allocated = max_memory_allocated = memory_reserved = max_memory_reserved = _accelerator.no_bytes
init = current_device = current_stream = get_rng_state = set_rng_state = mem_get_info = _accelerator.refuse
get_device_capability = get_device_name = get_device_properties = memory_summary = _accelerator.refuse


def set_device(device: object) -> None:
    """A negative index selects nothing."""
    if not isinstance(device, int) or device >= 0:
        _accelerator.refuse()


def device(device: object) -> contextlib.AbstractContextManager[None]:
    """A block that selects no device. Only a negative index is accepted."""
    set_device(device)
    return contextlib.nullcontext()


def get_rng_state_all() -> list[object]:
    """An empty list, as there is no device."""
    return []

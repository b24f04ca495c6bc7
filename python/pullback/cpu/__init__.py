"""The CPU, behind the same functions that programs use to ask about any device."""

from .._compat import accelerator as _accelerator

synchronize = set_device = _accelerator.do_nothing


def is_available() -> bool:
    """Always true."""
    return True


def device_count() -> int:
    """One, whatever the number of cores."""
    return 1


def current_device() -> str:
    """Always "cpu"."""
    return "cpu"

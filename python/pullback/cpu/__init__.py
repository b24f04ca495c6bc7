"""The CPU, in the terms in which programs ask about any device."""

from .._accelerator import do_nothing

synchronize = set_device = do_nothing


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> str:
    return "cpu"

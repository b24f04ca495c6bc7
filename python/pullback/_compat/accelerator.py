"""What `cuda`, `mps` and `xpu` answer on a machine that has no such device."""

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn


def is_available(*args: Any, **kwargs: Any) -> bool:
    """False, as there is no accelerator."""
    return False


def device_count() -> int:
    """Zero, as there is no accelerator."""
    return 0


def do_nothing(*args: Any, **kwargs: Any) -> None:
    """Does nothing, as there is no accelerator to apply it to."""


def no_bytes(device: Any = None) -> int:
    """Zero, as there is no accelerator."""
    return 0


def refuse(*args: Any, **kwargs: Any) -> NoReturn:
    """Raises, as there is no accelerator."""
    raise RuntimeError("Pullback runs on the CPU: no accelerator is available")


@contextlib.contextmanager
def unchanged(*args: Any, **kwargs: Any) -> Iterator[None]:
    """A context manager that changes nothing, as its settings are for an accelerator."""
    yield

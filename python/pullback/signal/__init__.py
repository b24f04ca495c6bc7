"""Signal processing: the window functions."""

from . import windows

__all__ = ["windows"]

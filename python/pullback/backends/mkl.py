"""Pullback does not use MKL."""

from .._compat.accelerator import is_available

__all__ = ["is_available"]

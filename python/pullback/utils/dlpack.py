"""Sharing memory with other array libraries."""

from .._functions.interchange import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]

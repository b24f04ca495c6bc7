"""TorchScript's annotations, at the path from which libraries import them."""

from typing import Final

from .jit import _overload, _overload_method, export, ignore, is_scripting, unused

__all__ = ["Final", "_overload", "_overload_method", "export", "ignore", "is_scripting", "unused"]

_copy_to_script_wrapper = export

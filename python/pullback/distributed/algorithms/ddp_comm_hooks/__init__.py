"""Hooks for `DistributedDataParallel.register_comm_hook`."""

from . import debugging_hooks, default_hooks

__all__ = ["debugging_hooks", "default_hooks"]

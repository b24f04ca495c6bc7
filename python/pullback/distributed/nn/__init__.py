"""Collectives that can be differentiated. `SyncBatchNorm` uses them, so they may not import `pullback.nn`."""

# mypy: implicit-reexport

from . import functional
from .functional import all_gather, all_reduce, all_to_all_single, broadcast, reduce_scatter

"""Collectives that autograd sees."""

# mypy: implicit-reexport

from . import functional
from .functional import all_gather, all_reduce, all_to_all_single, broadcast, reduce_scatter

"""Collectives that autograd sees."""

from . import functional
from .functional import all_gather, all_reduce, all_to_all_single, broadcast, reduce_scatter

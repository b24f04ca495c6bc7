"""The sample table: one module of rows for each family of ops."""

import pytest

import pullback

from ..rows import Input
from . import (
    arranging,
    complex_numbers,
    composed_layers,
    creation,
    factorizations,
    fourier,
    fused_blocks,
    indexing,
    layers,
    losses,
    pointwise,
    products,
    reductions,
    shapes,
    spatial,
    special,
    statistics,
)

FAMILIES = (
    arranging,
    complex_numbers,
    composed_layers,
    creation,
    factorizations,
    fourier,
    fused_blocks,
    indexing,
    layers,
    losses,
    pointwise,
    products,
    reductions,
    shapes,
    spatial,
    special,
    statistics,
)
CASES = [case for family in FAMILIES for row in family.ROWS for case in row]


def has_in_place_form(case):
    offered = case.call is None and hasattr(pullback._C.ops, case.name + "_")
    return offered and "elements" not in case.exemptions and isinstance(case.sample.arguments[0][0], Input)


def each_case(*checks, where=lambda case: True):
    """Runs a test on the cases that are exempt from none of `checks`."""
    chosen = [case for case in CASES if case.exemptions.keys().isdisjoint(checks) and where(case)]
    return pytest.mark.parametrize("case", chosen, ids=str)

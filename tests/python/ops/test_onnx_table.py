"""Every case that can be exported to ONNX gives the same results in ONNX Runtime, also with dynamic sizes."""

import re
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import pullback
from pullback.export import Dim
from pullback.onnx import export
from pullback.onnx.errors import UnsupportedOperatorError

from .oracle import REFUSALS, elements
from .table import each_case, pointwise

pytestmark = pytest.mark.filterwarnings("ignore:onnx.export")

# The kinds of op that the manual lists as having no translation, and what a dtype rules out.
REFUSED = re.compile(
    r"reads the value|for (torch\.)?int64|only for floats|complex|fft"
    r"|factor|solve_|eigenpairs|least_squares|pivot_order|reflections|matrix_exponential"
    r"|special_|erfcx|erfinv|ndtr|gamma|'i[01]'|gcd|mantissa|nextafter"
)

POINTWISE = {case.name for row in pointwise.ROWS for case in row}

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


def exported(case, tensors, **options):
    """None for what is refused with a reason."""
    try:
        return export(lambda *xs: case.run(pullback, xs), tuple(tensors), **options)
    except (UnsupportedOperatorError, NotImplementedError) as error:
        if not REFUSED.search(str(error)):
            raise
        return None


def results_of(case, tensors):
    """None if the op refuses these tensors, or does not return tensors."""
    try:
        results = case.run(pullback, [each.clone() for each in tensors])
    except REFUSALS:
        return None
    return results if results and all(map(pullback.is_tensor, results)) else None


def session_of(program):
    onnx.checker.check_model(model := program.model_proto, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS)


def assert_gives(session, tensors, expected):
    feeds = {each.name: tensor.numpy() for each, tensor in zip(session.get_inputs(), tensors, strict=True)}
    for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.detach().numpy().dtype)
        np.testing.assert_allclose(actual, elements(wanted), rtol=1e-4, atol=1e-4)


@each_case("elements")
def test_results(case):
    for dtype in case.dtypes(["float32", "int64"] if case.name in POINTWISE else ["float32"]):
        tensors = case.tensors(pullback, dtype)
        if (expected := results_of(case, tensors)) and (program := exported(case, tensors)):
            assert_gives(session_of(program), tensors, expected)


@each_case("elements", "float32")
def test_larger_sizes(case):
    """Each length among the inputs grows in turn, unless the exported program refuses that."""
    example = case.tensors(pullback, "float32")
    sizes = [[Dim.AUTO] * each.dim() for each in example]
    if not results_of(case, example) or not (program := exported(case, example, dynamic_shapes=sizes)):
        return
    session, module = session_of(program), program.exported_program.module()
    for length in {size for each in example for size in each.shape if size > 1}:
        inputs = [
            replace(
                each, shape=tuple(2 * size + 3 if size == length and each.data is None else size for size in each.shape)
            )
            for each in case.sample.inputs
        ]
        tensors = [each.build(pullback, "float32", (0, i), "cpu") for i, each in enumerate(inputs)]
        if not (expected := results_of(case, tensors)):
            continue
        try:
            from_program = module(*(each.clone() for each in tensors))
        except RuntimeError as error:
            assert "was exported for sizes with" in str(error)  # noqa: PT017
            continue
        pullback.testing.assert_close(from_program, expected, equal_nan=True)
        assert_gives(session, tensors, expected)

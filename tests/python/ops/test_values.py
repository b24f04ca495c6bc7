"""Every case's results, in every dtype that PyTorch accepts for it: out of place, in place and without data."""

import pytest
import torch

import pullback

from .oracle import REFUSALS, answers, assert_same, describe
from .rows import function_named
from .table import CASES, each_case, has_in_place_form

# PyTorch has no such functions, so these are compared with it through the optimizers that call them.
UPDATE_RULES = {
    "adagrad_update",
    "adam_update",
    "clip_by_norm",
    "joint_norm",
    "scale_to_norm",
    "sgd_update",
    "sparse_adam_update",
}
UPDATE_RULES |= {f"{name}_update" for name in ("adadelta", "adamax", "muon", "nadam", "radam", "rmsprop")}


def test_every_op_has_a_row():
    named = {case.name.removesuffix("_") for case in CASES}
    offered = {name.strip("_") for name in vars(pullback._C.ops) if not name.startswith("__")}
    assert offered - named - UPDATE_RULES == set()


@each_case()
def test_results_match_pytorch(case):
    accepted = dict(answers(case.results, case.dtypes()))
    assert accepted, "PyTorch refuses this sample in every dtype"
    for dtype, expected in accepted.items():
        if "elements" in case.exemptions:
            assert describe(case.results(pullback, dtype)) == describe(expected), dtype
        else:
            assert_same(case.results(pullback, dtype), expected, dtype)


@each_case("elements", where=lambda case: case.sample.inputs)
def test_inputs_are_unchanged_and_shared_only_where_pytorch_shares_them(case):
    def inputs_after_zeroing_results(lib, dtype):
        tensors = case.tensors(lib, dtype)
        for result in case.run(lib, tensors):
            if result.numel() > 0:
                result[(0,) * result.dim()] = 0
        return tensors

    for dtype, expected in answers(inputs_after_zeroing_results, case.dtypes(["float32", "int64"])):
        assert_same(inputs_after_zeroing_results(pullback, dtype), expected, dtype)


@each_case(where=has_in_place_form)
def test_in_place_form_matches_pytorch(case):
    def compute(lib, dtype):
        tensors = case.tensors(lib, dtype)
        if hasattr(lib.Tensor, case.name + "_"):
            (result,) = case.run(lib, tensors, getattr(lib.Tensor, case.name + "_"))
        else:
            (result,) = case.run(lib, tensors, function_named(lib, case.name), inplace=True)
        assert result is tensors[0]
        return tensors

    accepted = dict(answers(compute, case.dtypes()))
    for dtype, expected in accepted.items():
        assert_same(compute(pullback, dtype), expected, dtype)
    for dtype, (result,) in answers(case.results, case.dtypes()):
        target = case.tensors(torch, dtype)[0]
        if dtype not in accepted and (result.shape != target.shape or not torch.can_cast(result.dtype, target.dtype)):
            with pytest.raises(REFUSALS):
                compute(pullback, dtype)


@each_case("meta")
def test_meta_device_predicts_the_results(case):
    for dtype, _ in answers(case.results, case.dtypes(["float32", "int32"])):
        expected = case.results(pullback, dtype)
        tensors = case.tensors(pullback, dtype, device="meta")
        predicted = case.run(pullback, tensors, **({} if tensors else {"device": "meta"}))
        assert describe(predicted) == describe(expected)
        assert [result.stride() for result in predicted] == [result.stride() for result in expected]
        assert all(result.is_meta for result in predicted)

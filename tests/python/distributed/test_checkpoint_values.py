"""What a checkpoint holds besides tensors, and the ways of asking for one."""

import collections
import types

import numpy as np
import pytest

import pullback as pb
from pullback.distributed import checkpoint
from pullback.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)

VALUES = [
    *(np.float32(0.1), np.float64("nan"), np.int64(-3), np.bool_(True), np.str_("a"), np.array(2.5)),
    *(np.arange(6, dtype=">u2").reshape(2, 3).T, np.empty((0, 2)), [{np.int8(1): (np.ones(1), b"\xff")}]),
    *(b"", 1 - 2j, {1, 2}, frozenset("a")),
]


def reloaded(saved, fresh, folder):
    checkpoint.save({"value": saved}, checkpoint_id=folder)
    state = {"value": fresh}
    checkpoint.load(state, checkpoint_id=folder)
    return state["value"]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_value_keeps_its_type_and_content(tmp_path, value):
    loaded = reloaded(value, None, tmp_path)
    assert (type(loaded), repr(loaded)) == (type(value), repr(value))


def test_numpys_generator_resumes(tmp_path):
    saved, fresh = np.random.RandomState(1), np.random.RandomState(2)
    fresh.set_state(reloaded(saved.get_state(), fresh.get_state(), tmp_path))
    assert fresh.rand() == saved.rand()


def test_an_array_of_objects_is_refused(tmp_path):
    with pytest.raises(TypeError, match=r"without objects.*value has a ndarray"):
        reloaded(np.array([print]), None, tmp_path)


def test_tuples_are_rebuilt_around_their_tensors(tmp_path):
    Best = collections.namedtuple("Best", "weight step")
    weight = pb.zeros(1)
    loaded = reloaded((Best(pb.ones(1), 5), "new"), (Best(weight, 0), "old"), tmp_path)
    assert loaded[0].weight is weight
    assert (weight.item(), loaded[0].step, loaded[1], type(loaded)) == (1, 5, "new", tuple)


def test_a_read_only_container_is_refused_before_any_tensor_changes(tmp_path):
    fresh = types.MappingProxyType({"weight": pb.zeros(1), "step": 0})
    with pytest.raises(TypeError, match="read-only"):
        reloaded({"weight": pb.ones(1), "step": 5}, fresh, tmp_path)
    assert fresh["weight"].item() == 0


def test_the_writer_and_reader_may_be_positional(tmp_path):
    checkpoint.save({"step": 5}, checkpoint.FileSystemWriter(tmp_path))
    checkpoint.load(state := {"step": 0}, checkpoint.FileSystemReader(tmp_path))
    assert state == {"step": 5}
    with pytest.raises(TypeError, match="a path goes in checkpoint_id="):
        checkpoint.save(state, tmp_path)


def test_a_flattened_optimizer_state_resumes(tmp_path):
    model, flat = pb.nn.Sequential(pb.nn.Linear(2, 1)), StateDictOptions(flatten_optimizer_state_dict=True)
    used, fresh = (
        pb.optim.Adam([{"params": model[0].weight}, {"params": model[0].bias, "lr": lr}]) for lr in (0.5, 0.1)
    )
    model(pb.ones(2)).backward()
    used.step()
    used.zero_grad()
    saved = get_optimizer_state_dict(model, used, options=flat)
    assert (saved["state.0.weight.step"], saved["param_groups.0.bias.lr"]) == (1, 0.5)
    state = reloaded(saved, get_optimizer_state_dict(model, fresh, options=flat), tmp_path)
    set_optimizer_state_dict(model, fresh, state, options=flat)
    pb.testing.assert_close(fresh.state_dict(), used.state_dict())

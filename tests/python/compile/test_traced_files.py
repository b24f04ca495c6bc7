"""`jit.save` and `jit.load`, which go through an exported program."""

import copy
import io
import pickle

import pytest
import torch

import pullback
import pullback.nn.functional as F
from pullback import jit, nn
from pullback.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def reloaded(traced):
    file = io.BytesIO()
    traced.save(file)
    return jit.load(io.BytesIO(file.getvalue()))


def convolutional():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(36, 2)]
    return nn.Sequential(*layers).eval()


class Pooled(nn.Module):
    def forward(self, x):
        return F.avg_pool2d(x, x.shape[2:]).view(x.size(0), -1)


@pytest.mark.parametrize("traced_batch", [1, 3, 8])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (convolutional, (3, 8, 8)),
        (Pooled, (3, 8, 8)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), (3, 8)),
        (lambda: nn.GRU(8, 3, batch_first=True), (3, 8)),
        (lambda: nn.LSTM(8, 3, batch_first=True), (3, 8)),
    ],
)
def test_a_loaded_module_takes_any_batch(make, shape, traced_batch):
    model = make()
    loaded = reloaded(jit.trace(model, pullback.randn(traced_batch, *shape)))
    for batch in (1, 2, 3, 4, 8, 9):
        x = pullback.randn(batch, *shape)
        assert_close(loaded(x), model(x))


def test_code_that_treats_a_batch_of_one_apart_keeps_that_batch():
    loaded = reloaded(jit.trace(lambda x: x.squeeze(), pullback.ones(1, 3)))
    assert loaded(pullback.ones(1, 5)).shape == (5,)
    with pytest.raises(RuntimeError, match="must be float32 of shape"):
        loaded(pullback.ones(2, 3))


def test_the_file_has_the_present_weights_and_can_be_trained_and_saved_again(tmp_path):
    model, x = nn.Linear(2, 1, bias=False), pullback.ones(3, 2)
    with pullback.no_grad():
        traced = copy.deepcopy(pickle.loads(pickle.dumps(jit.trace(model, x))))
        traced.weight.fill_(2)
        jit.save(traced, tmp_path / "first", {"notes": "é"})
    extra = {"notes": "", "absent": ""}
    loaded = copy.deepcopy(jit.load(tmp_path / "first", "cpu", extra)).eval().train()
    assert extra == {"notes": "é".encode(), "absent": ""} and isinstance(loaded, jit.ScriptModule)
    loaded(input=x).sum().backward()
    pullback.optim.SGD(loaded.parameters(), 1).step()
    assert reloaded(loaded)(x[:1]).tolist() == [[-2]]


def test_a_frozen_module_is_saved():
    model, x = convolutional(), pullback.randn(2, 3, 8, 8)
    assert_close(reloaded(jit.optimize_for_inference(jit.freeze(jit.trace(model, x))))(x), model(x))
    with pytest.raises(RuntimeError, match="training mode"):
        jit.freeze(jit.trace(model.train(), x))


def test_a_traced_function_is_saved_with_the_tensors_that_it_reads():
    scale = pullback.tensor([2.0, 3])
    traced = jit.trace(lambda a, b: a * scale + b, example_kwarg_inputs={"a": pullback.ones(2), "b": pullback.ones(2)})
    assert reloaded(traced)(scale, b=scale).tolist() == traced(scale, scale).tolist() == [6, 12]


def test_tracing_warns_of_what_cannot_be_saved_and_still_runs(tmp_path):
    with pytest.warns(UserWarning, match="saving it will fail.*reads the value"):
        traced = jit.trace(lambda x: x if x.sum() > 0 else -x, pullback.ones(2))
    assert traced(-pullback.ones(1)).tolist() == [1]
    with pytest.raises(NotImplementedError, match="reads the value"):
        traced.save(tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_tracing_initialises_lazy_layers():
    assert reloaded(jit.trace(nn.LazyLinear(2), pullback.ones(4, 3))).weight.shape == (2, 3)


def test_a_scripted_module_is_saved_only_with_an_example():
    model, x = nn.Linear(2, 2), pullback.ones(3, 2)
    assert_close(reloaded(jit.script(model, example_inputs=[(x,)]))(x), model(x))
    with pytest.raises(NotImplementedError, match=r"jit.trace\(model, example\)"):
        reloaded(jit.script(model))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pytorchs_files_are_refused_by_their_kind(tmp_path):
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "script.pt")
    torch.save({}, tmp_path / "state.pt")
    with pytest.raises(RuntimeError, match="is a TorchScript file"):
        jit.load(tmp_path / "script.pt")
    with pytest.raises(RuntimeError, match=r"read it with torch\.load"):
        jit.load(tmp_path / "state.pt")


def test_evenly_spaced_points_follow_a_dynamic_length():
    def ramp(x):
        return x + pullback.linspace(-1, 0.3, x.shape[0])

    loaded = reloaded(jit.trace(ramp, pullback.zeros(4)))
    for length in (2, 7, 100):
        assert_close(loaded(pullback.zeros(length)), pullback.linspace(-1, 0.3, length), rtol=0, atol=0)


def test_trace_module_saves_forward_and_says_that_it_cannot_save_more():
    model, x = nn.Linear(2, 3), pullback.ones(4, 2)
    assert_close(reloaded(jit.trace_module(model, {"forward": x}))(x), model(x))
    with pytest.warns(UserWarning, match="no method but forward"):
        jit.trace_module(model, {"forward": x, "extra_repr": ()})

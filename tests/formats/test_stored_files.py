"""Files that Pullback wrote, which every later release must open. Never rewrite one: a new version gets a new folder.

The run's `model.safetensors` stands for the safetensors format.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pullback
import pullback.distributed.checkpoint
from pullback.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict

STORED = Path(__file__).with_name("version-1")


def run_program(*args):
    command = [sys.executable, "-m", "pullback", *map(str, args)]
    return subprocess.run(command, check=True, capture_output=True, timeout=300).stdout.decode()


def assert_resumes_to_its_end(folder, *flags):
    output = run_program("train", "--resume", "--out", folder, *flags)
    assert "no checkpoint" not in output
    log = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    # Steps 6 to 12 of the same run when it was not stopped.
    losses = [5.08789404, 5.01698918, 4.96720921, 4.92405089, 4.89175785, 4.87153793, 4.85649314]
    assert [record["loss"] for record in log[5:]] == pytest.approx(losses, abs=1e-4)
    assert log[-1]["validation_loss"] == pytest.approx(4.856217, abs=1e-4)


@pytest.mark.parametrize(
    ("version", "encoding"), [("version-1", "utf-8"), ("version-2", "utf-8"), ("version-3", "cp1252")]
)
def test_a_stopped_run_ends_as_it_would_have(tmp_path, version, encoding):
    """Only the run.json of version 3 names an encoding, which the resumed run must take from there."""
    folder = shutil.copytree(STORED.with_name(version) / "run", tmp_path / "run")
    (tmp_path / "text.txt").write_text((STORED / "run-text.txt").read_text("utf-8"), encoding)
    assert_resumes_to_its_end(folder, "--text", tmp_path / "text.txt")


@pytest.mark.parametrize("version", ["version-1", "version-2"])
def test_an_older_run_on_utf_16_without_a_mark_resumes_once_it_is_told_the_encoding(tmp_path, version):
    """Pullback guessed this encoding when it wrote these versions, so their run.json does not name it."""
    folder = shutil.copytree(STORED.with_name(version) / "run", tmp_path / "run")
    (tmp_path / "text.txt").write_text((STORED / "run-text.txt").read_text("utf-8"), "utf-16-le")
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | {"text": [str(tmp_path / "text.txt")]}))
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        run_program("train", "--resume", "--out", folder)
    assert b"--encoding" in refusal.value.stderr
    assert_resumes_to_its_end(folder, "--encoding", "utf-16le")
    assert json.loads((folder / "run.json").read_text())["encoding"] == "utf-16le"


def test_the_weights_of_a_run_are_read_whole(tmp_path):
    flags = ("--text", STORED / "run-text.txt", "--steps", 1, "--lr", 0, "--context", 4, "--sample-tokens", 0)
    run_program("train", "--init", STORED / "run", *flags, "--out", tmp_path)
    stored, written = (safetensors.numpy.load_file(each / "model.safetensors") for each in (STORED / "run", tmp_path))
    assert len(stored) == 16
    np.testing.assert_equal(written, stored)


def test_an_exported_program_keeps_its_mode_and_bounds():
    module = pullback.export.load(STORED.with_name("version-2") / "program.pt2").module()
    assert module.eval()(pullback.ones(8)).tolist() == [1] * 8
    with pytest.raises(NotImplementedError, match="mode"):
        module.train()
    with pytest.raises(RuntimeError, match="length"):
        module(pullback.ones(9))


def test_a_traced_module_keeps_its_paths_results_and_extra_files():
    path, extra = STORED.with_name("version-3") / "program.pt2", {"note": ""}
    assert pullback.jit.load(path, _extra_files=extra)(input=-pullback.ones(5, 2)).values.tolist() == [0] * 5
    assert extra == {"note": b"kept"} and "relu(v0)  # inner.0" in str(pullback.export.load(path))


def test_an_exported_program_runs_on_another_size():
    x = np.linspace(-2, 1, 12, dtype=np.float32).reshape(4, 3)
    y = (x @ (np.arange(6).reshape(2, 3) / 10).T + [1, -1]) * [2, 3]
    powers = np.exp((y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5))
    rows = np.concatenate([np.tanh(y), powers / powers.sum(1, keepdims=True)]).ravel()

    module = pullback.export.load(STORED / "program.pt2").module()
    result = module(pullback.from_numpy(x))
    assert result["rows"].tolist() == pytest.approx(rows.tolist(), abs=1e-5)
    assert result["total"].dtype is pullback.float64 and result["total"].item() == pytest.approx(y[:, 0].sum() / 2)
    assert set(dict(module.named_parameters())) == {"linear.weight", "linear.bias", "norm.weight", "norm.bias"}


@pytest.mark.parametrize("version", ["version-1", "version-2", "version-3"])
def test_a_checkpoint_of_two_ranks_loads_on_one(version):
    model = {"rows": pullback.zeros(3, 5), "columns": pullback.zeros(3, 5), "count": pullback.tensor(0)}
    state = {"model": model, "step": None, "betas": None, "notes": None}
    pullback.distributed.checkpoint.load(state, checkpoint_id=STORED.with_name(version) / "distributed")
    assert model["rows"].tolist() == model["columns"].tolist() == np.arange(15).reshape(3, 5).tolist()
    assert model["count"].item() == 7
    assert (state["step"], state["betas"], state["notes"]) == (3, (0.9, 0.99), [{"name": "é"}, None])


def test_a_checkpoint_has_its_bools_and_byte_streams():
    state = {"model": {"mask": pullback.zeros(3, 5, dtype=pullback.bool)}, "stream": None}
    pullback.distributed.checkpoint.load(state, checkpoint_id=STORED.with_name("version-2") / "distributed")
    assert state["model"]["mask"].flatten().tolist() == [i > 6 for i in range(15)] and state["stream"].read() == b"ab"


def test_the_first_checkpoint_format_restores_an_optimizer():
    model = pullback.nn.Linear(2, 1)
    optimizer = pullback.optim.Adam([{"params": model.parameters()}, {"params": []}])
    state = get_optimizer_state_dict(model, optimizer)
    pullback.distributed.checkpoint.load(state, checkpoint_id=STORED / "distributed-optimizer")
    set_optimizer_state_dict(model, optimizer, state)
    # One step on a gradient of ones, in which the bias had no gradient.
    assert optimizer.state[model.weight]["exp_avg"].tolist() == [pytest.approx([0.1, 0.1])]
    assert list(optimizer.state) == [model.weight] and optimizer.param_groups[0]["initial_lr"] == 0.5


def test_a_generator_goes_on_from_its_state():
    state = pullback.tensor(list((STORED / "generator.bin").read_bytes()), dtype=pullback.uint8)
    generator = pullback.Generator().set_state(state)
    assert generator.initial_seed() == 2**40 + 5
    # What the generator drew next after its state was taken.
    assert pullback.rand(3, generator=generator).tolist() == pytest.approx([0.69501776, 0.34253764, 0.34556389])


def test_a_pt_file_keeps_values_types_and_sharing():
    state, values = pullback.load(STORED / "state.pt"), [[0, 1, 2], [3, 4, 5]]
    assert isinstance(state["weight"], pullback.nn.Parameter) and state["weight"].tolist() == values
    assert state["column"].tolist() == [1, 4] and state["column"].data_ptr() == state["weight"].data_ptr() + 4
    assert state["half"].dtype is pullback.bfloat16 and state["half"].tolist() == values
    assert state["mask"].tolist() == [[False] * 3, [True] * 3]
    assert state["sparse"].is_sparse and state["sparse"].to_dense().tolist() == values
    assert state["plain"] == [3, 0.5, "é", None, (b"x",), pullback.int16, pullback.Size([2, 3])]


def test_a_whole_model_goes_on_training():
    stored = pullback.load(STORED / "model.pt", weights_only=False)
    model, optimizer, scheduler = stored["model"], stored["optimizer"], stored["scheduler"]
    # Embedding, Conv1d, BatchNorm1d, ReLU, MaxPool1d, Flatten, Dropout, LayerNorm and Linear, in evaluation mode.
    rows = np.array([[0.0, 1, 2, 3], [8, 9, 10, 11]]) / 4
    convolved = np.array([[1, -0.5], [0.5, 1]]) @ rows + 1
    normed = np.maximum((convolved - [[0], [4]]) / np.sqrt(4 + 1e-5), 0)
    pooled = normed.reshape(2, 2, 2).max(-1).ravel()
    features = (pooled - pooled.mean()) / np.sqrt(pooled.var() + 1e-5)
    weight = np.array([1.0, 2, 3, 4])

    output = model(pullback.tensor([[0, 2]]))
    assert output.item() == pytest.approx(features @ weight + 0.5, abs=1e-5)
    output.backward()
    optimizer.step()
    scheduler.step()
    # SGD holds only the last layer, with a momentum of 0.5 and buffers of ones. The rate halves at each step.
    assert model[-1].weight[0].tolist() == pytest.approx(weight - 0.05 * (0.5 + features), abs=1e-5)
    assert scheduler.get_last_lr() == [0.025] and optimizer.param_groups[0]["lr"] == 0.025


def test_a_schedule_keeps_its_actions(tmp_path):
    run_program("schedule", "--csv", STORED / "schedule.csv", "--save-csv", tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (STORED / "schedule.csv").read_text()

"""`--overwrite` leaves a whole run at every moment: the earlier one, until the new one has a checkpoint."""

import shutil

import pytest
from cli_support import TINY, contents_of, log_of, refuse, start, succeed, wait_for_step

NEXT = ".next-run"


@pytest.fixture
def train(text):
    return ("train", "--text", text, *TINY, "--width", 8, "--sample-tokens", 0, "--overwrite")


def test_a_run_that_diverges_leaves_the_earlier_one(model, train):
    before = contents_of(model)
    assert "keeps the earlier run" in refuse(*train, "--steps", 20, "--lr", 1e30, "--out", model)
    assert contents_of(model) == before


def test_a_run_that_is_killed_before_its_first_checkpoint_leaves_the_earlier_one(model, trained, train):
    with start(*train, "--steps", 10**8, "--save-every", 0, "--out", model) as process:
        try:
            wait_for_step(process, model / NEXT, 2)
        finally:
            process.kill()
    assert all((model / name).read_bytes() == contents for name, contents in contents_of(trained).items())
    assert "resuming after step 300" in succeed("train", "--resume", "--out", model)
    assert contents_of(model).keys() == contents_of(trained).keys()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_goes_on_in_the_folder_after_its_first_checkpoint(model, train, tmp_path, ranks):
    for folder in (model, tmp_path / "alone"):
        succeed(*train, "--steps", 5, "--save-every", 2, "--data-parallel", ranks, "--out", folder)
    assert contents_of(model).keys() == contents_of(tmp_path / "alone").keys()
    assert log_of(model) == log_of(tmp_path / "alone")


@pytest.mark.parametrize("moved", [0, 1, 3])
@pytest.mark.parametrize("command", [("generate", "--tokens", 1), ("train", "--resume", "--out")], ids=lambda c: c[0])
def test_the_next_command_finishes_a_move_that_was_cut_short(model, train, tmp_path, command, moved):
    new = tmp_path / "new"
    succeed(*train, "--steps", 1, "--out", new)
    shutil.copytree(new, model / NEXT)
    if moved:
        (model / "model.safetensors").unlink()
    for name in ["run.json", "config.json", "log.jsonl"][:moved]:
        (model / NEXT / name).replace(model / name)
    succeed(*command, model)
    ours, theirs = (contents_of(each) | {"loss.svg": None} for each in (model, new))
    assert ours == theirs

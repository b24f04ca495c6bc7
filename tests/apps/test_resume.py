"""Checkpoints: whatever stops a run, it resumes to the same bits."""

import os
import resource
import shutil
import signal
from functools import partial

import pytest
from cli_support import TINY, contents_of, edit_json, log_of, refuse, start, succeed, wait_for_step, weights_of

STEPS = 1000


@pytest.fixture(scope="module")
def flags(text):
    return ("--text", text, *TINY, "--steps", STEPS, "--dropout", 0.1, "--accumulate", 2, "--eval-every", 20)


@pytest.fixture(scope="module")
def uninterrupted(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    succeed("train", *flags, "--out", folder)
    return folder


def stop_at(step, signal_number, folder, *args):
    """Saving at every step makes it likely that the signal lands inside a save."""
    with start("train", *args, "--save-every", 1, "--out", folder) as process:
        wait_for_step(process, folder, step)
        process.send_signal(signal_number)
        return process.communicate()[0], process.returncode


@pytest.fixture
def stopped(flags, tmp_path):
    stop_at(5, signal.SIGINT, tmp_path / "run", *flags)
    return tmp_path / "run"


def assert_same_run(folder, reference):
    assert weights_of(folder) == weights_of(reference)
    assert log_of(folder) == log_of(reference)
    assert contents_of(folder).keys() == contents_of(reference).keys()


def test_survives_being_killed_again_and_again(flags, uninterrupted, tmp_path):
    for step in range(3, 100, 8):
        _, status = stop_at(step, signal.SIGKILL, tmp_path, *flags, "--resume")
        assert status == -signal.SIGKILL
        succeed("generate", tmp_path, "--tokens", 1)
    succeed("train", "--resume", "--save-every", 0, "--out", tmp_path)
    assert_same_run(tmp_path, uninterrupted)


def test_resumes_from_before_the_first_checkpoint(flags, uninterrupted, tmp_path):
    with start("train", *flags, "--save-every", 0, "--out", tmp_path) as process:
        wait_for_step(process, tmp_path, 2)
        process.kill()
    assert "no checkpoint; starting from step 0\n" in succeed("train", "--resume", "--out", tmp_path)
    assert_same_run(tmp_path, uninterrupted)


def test_half_of_a_first_checkpoint_is_no_checkpoint(stopped):
    (stopped / "model.safetensors").unlink()
    (stopped / "loss.svg").unlink()
    assert "no checkpoint; starting" in succeed("train", "--resume", "--save-every", 0, "--out", stopped)


def test_resuming_an_empty_folder_says_that_it_starts_afresh(text, tmp_path):
    assert "no checkpoint; starting" in succeed(
        "train", "--resume", "--text", text, *TINY, "--steps", 1, "--out", tmp_path
    )


@pytest.mark.parametrize("evidence", ["curve", "log"])
def test_refuses_to_start_over_when_the_weights_were_moved(stopped, text, evidence):
    (stopped / "model.safetensors").unlink()
    if evidence == "log":
        (stopped / "loss.svg").unlink()
        next(stopped.glob("optimizer-*")).rename(stopped / "optimizer-1.safetensors")
    before = contents_of(stopped)
    new_run = ("train", "--text", text, *TINY, "--steps", 1, "--out", stopped)
    assert "model.safetensors is missing" in refuse("train", "--resume", "--out", stopped)
    assert "model.safetensors is missing" in refuse(*new_run)
    assert contents_of(stopped) == before
    succeed(*new_run, "--overwrite")


def test_ctrl_c_saves_when_the_reader_of_the_output_is_gone(flags, tmp_path):
    with start("train", *flags, "--steps", 10**8, "--eval-every", 1, "--save-every", 0, "--out", tmp_path) as process:
        wait_for_step(process, tmp_path, 1)
        process.stdout.close()
        wait_for_step(process, tmp_path, (tmp_path / "log.jsonl").read_text().count("\n") + 3)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 128 + signal.SIGINT
    assert (tmp_path / f"optimizer-{log_of(tmp_path)[-1]['step']}.safetensors").exists()
    assert weights_of(tmp_path)


def test_a_hangup_stays_ignored_under_nohup(flags, tmp_path):
    nohup = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    with start("train", *flags, "--steps", 10**8, "--out", tmp_path, preexec_fn=nohup) as process:
        wait_for_step(process, tmp_path, 1)
        process.send_signal(signal.SIGHUP)
        process.terminate()
        process.communicate()
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_the_step_that_it_interrupts(flags, uninterrupted, tmp_path, signal_number):
    heed_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    with start("train", *flags, "--save-every", 0, "--out", tmp_path, preexec_fn=heed_hangups) as process:
        wait_for_step(process, tmp_path, 6)
        process.send_signal(signal_number)
        output = process.communicate()[0]
    step = log_of(tmp_path)[-1]["step"]
    assert process.returncode == 128 + signal_number
    assert f"saved after step {step};" in output
    assert f"resuming after step {step}\n" in succeed("train", "--resume", "--out", tmp_path)
    assert_same_run(tmp_path, uninterrupted)


def test_resuming_a_complete_run_changes_nothing(model):
    before = weights_of(model), log_of(model)
    assert "validation loss: " in succeed("train", "--resume", "--out", model)
    assert (weights_of(model), log_of(model)) == before


def test_a_failed_write_keeps_the_last_checkpoint(stopped, uninterrupted):
    before = contents_of(stopped)
    limit = len(weights_of(stopped)) // 2

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    error = refuse("train", "--resume", "--out", stopped, preexec_fn=limit_file_size)
    assert "File too large" in error
    assert "keeps the checkpoint of step" in error
    assert contents_of(stopped).keys() == before.keys()
    assert weights_of(stopped) == before["model.safetensors"]
    succeed("train", "--resume", "--save-every", 0, "--out", stopped)
    assert_same_run(stopped, uninterrupted)


def test_divergence_keeps_the_last_sound_checkpoint(text, tmp_path):
    # The decay multiplies the weights by -9 at each step, so they overflow after a few good checkpoints.
    flags = ("--lr", 1, "--min-lr", 1, "--warmup", 0, "--weight-decay", 10, "--save-every", 1)
    error = refuse("train", "--text", text, *TINY, *flags, "--out", tmp_path)
    assert "lower --lr" in error
    assert "keeps the checkpoint of step" in error
    succeed("generate", tmp_path, "--tokens", 20)


def test_a_run_that_saved_nothing_can_be_started_again(text, tmp_path):
    assert "no checkpoint was saved" in refuse("train", "--text", text, *TINY, "--lr", 1e38, "--out", tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    succeed("train", "--text", text, *TINY, "--steps", 1, "--out", tmp_path)


def test_refuses_to_resume_a_different_run(stopped, text, trained, tmp_path):
    before = contents_of(stopped)
    other = tmp_path / "other.txt"
    other.write_bytes(text.read_bytes() + b"!")
    resume = ("train", "--resume", "--out", stopped)
    assert "the text is not the one" in refuse(*resume, "--text", other)
    assert f"--steps is 9, but the run started with {STEPS}" in refuse(*resume, "--steps", 9)
    assert "started without it" in refuse(*resume, "--init", trained)
    assert contents_of(stopped) == before


def test_the_text_may_move(stopped, text, tmp_path):
    moved = shutil.copy(text, tmp_path / "moved.txt")
    assert "resuming" in succeed("train", "--resume", "--text", moved, "--save-every", 0, "--out", stopped)


def test_the_encoding_is_kept_until_another_is_named(text, tmp_path):
    wide, out = tmp_path / "wide.txt", tmp_path / "run"
    wide.write_text(text.read_text("utf-8"), "utf-16-be")
    succeed("train", "--text", wide, "--encoding", "utf-16be", *TINY, "--steps", 1, "--out", out)
    resume = ("train", "--resume", "--out", out)
    succeed(*resume, "--data-parallel", 2)
    assert "--encoding" in refuse(*resume, "--text", text)
    succeed(*resume, "--text", text, "--encoding", "utf-8")
    succeed(*resume)


def test_refuses_later_versions_and_damaged_state(stopped):
    resume = ("train", "--resume", "--out", stopped)
    (optimizer,) = stopped.glob("optimizer-*")
    optimizer.write_bytes(optimizer.read_bytes()[:-1])
    assert f"{optimizer.name} is truncated" in refuse(*resume)
    weights = weights_of(stopped).replace(b'"pullback_checkpoint":"2"', b'"pullback_checkpoint":"3"')
    (stopped / "model.safetensors").write_bytes(weights)
    assert "checkpoint of version 3" in refuse(*resume)
    edit_json(stopped / "run.json", pullback_run=4)
    assert "reads only versions 1 to 3" in refuse(*resume)


def test_refuses_a_folder_in_use(flags, tmp_path):
    with start("train", *flags, "--steps", 10**8, "--out", tmp_path) as process:
        try:
            wait_for_step(process, tmp_path, 1)
            assert "another process" in refuse("train", "--resume", "--out", tmp_path)
        finally:
            process.kill()


def test_never_destroys_a_model_unasked(model, text):
    (model / "notes.txt").write_text("mine")
    before = contents_of(model)
    train = ("train", "--text", text, *TINY, "--steps", 1, "--out", model)
    assert "--resume" in refuse(*train)
    assert "--init folder" in refuse(*train, "--init", model / ".." / model.name, "--overwrite")
    assert "cannot read" in refuse(*train, "--text", model / "absent.txt", "--overwrite")
    assert contents_of(model) == before

    succeed(*train, "--overwrite")
    assert len(log_of(model)) == 1
    assert (model / "notes.txt").exists()
    (model / "run.json").unlink()
    assert "is not from `pullback train`" in refuse(*train, "--overwrite")


def test_overwriting_takes_only_the_tokenizer_files_that_the_run_wrote(model, text, tmp_path):
    out = tmp_path / "out"
    train = ("train", "--text", text, *TINY, "--steps", 1, "--out", out, "--overwrite")
    (model / "special_tokens_map.json").write_text("{}")
    succeed(*train, "--init", model)
    assert (out / "special_tokens_map.json").exists()
    succeed(*train)
    assert not (out / "special_tokens_map.json").exists()

    mine = {"merges.txt": b"mine", "vocab.json": b"{ }", "special_tokens_map.json": b"{ }"}
    for name, contents in mine.items():
        (out / name).write_bytes(contents)
    succeed("train", "--resume", "--out", out)
    succeed(*train)
    assert "special_tokens_map.json is not from `pullback train`" in refuse(*train, "--init", model)
    assert mine.items() <= contents_of(out).items()


@pytest.mark.parametrize("pattern", ["model.safetensors", "optimizer-*"])
def test_refuses_a_checkpoint_whose_values_or_version_have_changed(stopped, pattern):
    (file,) = stopped.glob(pattern)
    whole = file.read_bytes()
    file.write_bytes(whole[:-64] + bytes(64))
    assert f"{file.name} is damaged" in refuse("train", "--resume", "--out", stopped)
    file.write_bytes(whole.replace(b'"pullback_checkpoint":"2"', b'"pullback_checkpoint":"3"'))
    assert "of version 3" in refuse("train", "--resume", "--out", stopped)
    for old, new in [(b'"F32"', b'"I32"'), (b'"pt"', b'"tf"'), (b"checksum", b"checksun"), (b'":"2"', b'":"1"')]:
        file.write_bytes(whole.replace(old, new, 1))
        assert f"{file.name} is damaged" in refuse("train", "--resume", "--out", stopped)


def test_resumes_in_the_precision_that_it_had(flags, tmp_path):
    short = (*flags, "--steps", 200, "--bf16")
    succeed("train", *short, "--out", tmp_path / "whole")
    stop_at(2, signal.SIGINT, tmp_path / "run", *short)
    shutil.copytree(tmp_path / "run", tmp_path / "float32")
    succeed("train", "--resume", "--save-every", 0, "--out", tmp_path / "run")
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    succeed("train", "--resume", "--save-every", 0, "--no-bf16", "--out", tmp_path / "float32")
    assert weights_of(tmp_path / "float32") != weights_of(tmp_path / "whole")


def test_keeps_a_log_that_an_editor_saved_as_utf_16(stopped, uninterrupted):
    log = stopped / "log.jsonl"
    log.write_text(log.read_text(), "utf-16", newline="\r\n")
    succeed("train", "--resume", "--save-every", 0, "--out", stopped)
    assert_same_run(stopped, uninterrupted)


@pytest.mark.parametrize(("stem", "cause"), [("run", "the run's run.json"), ("absent/t", "no folder")])
def test_refuses_a_timeline_that_it_must_not_or_cannot_write(flags, tmp_path, stem, cause):
    assert cause in refuse("train", *flags, "--out", tmp_path, "--timeline", tmp_path / stem, status=2)
    assert not any(tmp_path.iterdir())


def test_resumes_with_file_names_that_are_not_utf_8(trained, text, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    init = shutil.copytree(trained, folder)
    train = ("--text", shutil.copy(text, folder), "--init", init, "--context", 16, "--steps", 10**6, "--threads", 1)
    stop_at(3, signal.SIGKILL, tmp_path / "run", *train)
    step = len((tmp_path / "run" / "log.jsonl").read_bytes().splitlines())
    assert "resuming" in stop_at(step + 2, signal.SIGINT, tmp_path / "run", "--resume", "--init", init)[0]

"""The command line's own handling, with stand-ins for the hub and for starting the native program."""

import os
import re
import signal
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import pullback
from pullback._cli import main


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Runs `main` in a scratch folder, and records what it would have started."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line):
        started = []
        monkeypatch.setattr(os, "execv", lambda _, argv: started.extend(argv[1:]))
        monkeypatch.setattr(sys, "argv", ["pullback", *line.split()])
        try:
            with mock.patch.dict(os.environ):  # `run` would make `torch` Pullback in the processes of later tests.
                status = main()
        except SystemExit as stop:
            status = stop.code
        output, errors = capsys.readouterr()
        return SimpleNamespace(status=status, output=output, errors=errors, started=" ".join(started))

    return run


@pytest.fixture
def hub(monkeypatch):
    stand_in = SimpleNamespace(snapshot_download=lambda name, **_: f"/cache/{name}")
    monkeypatch.setitem(sys.modules, "huggingface_hub", stand_in)
    return stand_in


def test_version_and_help(command):
    assert command("--version").output == f"pullback {pullback.__version__}\n"
    assert all(name in command("--help").output for name in ("train", "generate", "run"))
    assert "-m MODULE" in command("run --help").output


@pytest.mark.parametrize(
    ("line", "cause"),
    [("fly", "unknown command 'fly'"), ("run -m", "needs a module"), ("run -x", "-x"), ("run gone.py", "gone.py")],
)
def test_a_malformed_command_line_gives_one_line(command, line, cause):
    result = command(line)
    assert (result.status, result.errors.count("\n")) == (2, 1)
    assert cause in result.errors


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("train --resume --init org/name --out x", "org/name"),
        ("train --text a b --init=name", "name"),
        ("generate --prompt hello --json name", "name"),
        ("generate --seed=1 name --prompt --model", "name"),
        ("generate --prompt --help name", "name"),
        ("generate --model org/name", "org/name"),
    ],
)
def test_a_hub_name_becomes_a_folder(command, hub, line, name):
    assert command(line).started == f"--fetched-model /cache/{name} {line}"


def test_a_name_under_a_local_folder_is_sought_only_in_the_cache(command, hub, tmp_path):
    def from_cache(name, allow_patterns, local_files_only):
        if local_files_only and name != "org/name":
            raise OSError("not cached")
        return f"/cache/{name}"

    hub.snapshot_download = from_cache
    (tmp_path / "org").mkdir()
    assert command("generate org/name").started == "--fetched-model /cache/org/name generate org/name"
    slip = command("generate org/gone")
    assert (slip.status, slip.started) == (1, "")
    assert "hf download org/gone" in slip.errors


@pytest.mark.parametrize("model", ["out", "./gone", "/gone", "a/b/c", "org/name --help", "out hello", "name --bad"])
def test_paths_bad_lines_and_requests_for_help_fetch_nothing(command, hub, tmp_path, model):
    (tmp_path / "out").mkdir()
    assert command(f"generate {model}").started == f"generate {model}"


def test_a_failed_fetch_gives_one_line(command, hub):
    def refuse(name, **_):
        raise OSError("no such repository\nand much more")

    hub.snapshot_download = refuse
    result = command("generate org/name")
    assert (result.status, result.started) == (1, "")
    assert result.errors.endswith("fetching it from the hub failed: no such repository\n")


def test_a_hub_name_brings_every_file_that_the_program_reads(command, hub):
    header = (Path(__file__).parents[3] / "apps/tokenizer/tokenizer_files.h").read_text()
    names, patterns = re.findall(r'"(\w+\.(?:json|txt|jinja))"', header), []
    hub.snapshot_download = lambda name, allow_patterns, **_: patterns.extend(allow_patterns) or "/cache"
    command("generate org/name")
    assert "added_tokens.json" in names and set(names) <= set(patterns)

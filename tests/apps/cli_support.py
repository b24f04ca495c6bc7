"""Runs the `pullback` program, and reads what it writes."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = str(Path(os.environ.get("PULLBACK_PROGRAM") or Path(sys.executable).with_name("pullback")).absolute())

TINY = ("--layers", 2, "--heads", 2, "--width", 32, "--context", 16, "--batch", 4, "--threads", 1)


def command(*args):
    return [PROGRAM, *(arg if isinstance(arg, bytes) else str(arg) for arg in args)]


def succeed(*args, **options):
    """Returns standard output, which must be valid UTF-8."""
    result = subprocess.run(command(*args), check=False, capture_output=True, timeout=300, **options)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode()


def refuse(*args, status=1, **options):
    """Returns the error, which must be one line."""
    result = subprocess.run(command(*args), check=False, capture_output=True, timeout=300, **options)
    assert result.returncode == status, result
    (line,) = result.stderr.decode().splitlines()
    assert line.startswith("pullback: error: ")
    return line


def start(*args, **options):
    return subprocess.Popen(command(*args), stdout=subprocess.PIPE, text=True, **options)


def wait_for_step(process, folder, step):
    log = folder / "log.jsonl"
    deadline = time.monotonic() + 60
    while not log.exists() or log.read_bytes().count(b"\n") < step:
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.001)


def tokens_of(model, *args):
    """The lines of `generate --json`."""
    return [json.loads(line) for line in succeed("generate", model, "--json", *args).split("\n")[:-1]]


def log_of(folder):
    """The log, without the one field that depends on the clock."""
    records = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    return [{key: value for key, value in record.items() if key != "tokens_per_second"} for record in records]


def weights_of(folder):
    return (folder / "model.safetensors").read_bytes()


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def made_up_text(lines):
    """Sentences from a grammar that a small model learns in a few steps."""
    pick = random.Random(0).choice
    people = ["The baker", "A sailor", "My neighbour Zoë", "The old king"]
    verbs = ["paints", "counts", "carries", "forgets"]
    things = ["seven boats", "the green door", "every 🍐", "a long letter"]
    return "".join(f"{pick(people)} {pick(verbs)} {pick(things)}.\n" for _ in range(lines))

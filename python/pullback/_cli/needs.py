"""What a command line needs from Python before the native program can run it. `apps/run/needs.h` is the other side."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from .error import CommandError

PROGRAM = Path(__file__).parents[1] / "bin" / "pullback"


class Needs(NamedTuple):
    model: str
    """A folder, a name on the hub, or nothing. For an adapter, it is the base model."""
    overlay: str
    """A folder whose tokenizer and template take the place of the model's, or nothing."""
    data: list[str]
    template: str
    date: str
    encoding: str | None
    system: str | None


def needs_of(command: str, arguments: list[str]) -> Needs | None:
    """Asks the native program, because only it knows its flags. None if the line is malformed or asks for help."""
    try:
        probe = subprocess.run([PROGRAM, "--print-needs", command, *arguments], capture_output=True, check=False)
    except OSError as error:
        raise cannot_start(error) from None
    if probe.returncode != 0 or not probe.stdout.startswith(b"{"):
        return None
    needs = json.loads(probe.stdout)
    return Needs(
        model=_path(needs["model"]),
        overlay=_path(needs["overlay"]),
        data=[_path(file) for file in needs["data"]],
        template=_path(needs["template"]),
        date=needs["date"],
        encoding=needs["encoding"],
        system=needs["system"],
    )


def cannot_start(error: OSError) -> CommandError:
    return CommandError(f"cannot start {PROGRAM}: {error.strerror}")


def _path(written: str | list[int] | None) -> str:
    """A path that is not UTF-8 is written as the list of its bytes."""
    return os.fsdecode(bytes(written) if isinstance(written, list) else (written or "").encode())

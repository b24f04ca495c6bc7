"""`pullback train`, `generate`, `schedule` and `info`, which are a native program."""

import os
import signal
import subprocess
from pathlib import Path
from typing import NoReturn

from . import hub
from .error import CommandError

_PROGRAM = Path(__file__).parents[1] / "bin" / "pullback"


def exec_native(command: str, arguments: list[str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status are the program's own."""
    try:
        model = _model_named_in(command, arguments) if command in ("train", "generate") else ""
        folder = hub.as_folder(model)
        fetched = [] if folder == model else ["--fetched-model", folder]
        # Python ignores these, and the program would inherit that.
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        os.execv(_PROGRAM, ["pullback", *fetched, command, *arguments])
    except OSError as error:
        raise CommandError(f"cannot start {_PROGRAM}: {error.strerror}") from None


def _model_named_in(command: str, arguments: list[str]) -> str:
    """The model that the command line names. The native program is asked, because only it knows its flags.

    The result is empty if the line names no model, is malformed, or asks for help.
    """
    probe = subprocess.run([_PROGRAM, "--print-model", command, *arguments], capture_output=True, check=False)
    # A help text ends with a newline, and a model's name does not.
    return "" if probe.returncode != 0 or probe.stdout.endswith(b"\n") else os.fsdecode(probe.stdout)

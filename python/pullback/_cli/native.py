"""The commands that are a native program, and what is prepared for them: a fetched model and rendered examples."""

import os
import signal
import sys
from typing import NoReturn

from . import hub
from .error import CommandError
from .needs import PROGRAM, Needs, cannot_start, needs_of


def exec_native(command: str, arguments: list[str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status are the program's own."""
    flags: list[str] = []
    try:
        if command in ("train", "generate") and (needs := needs_of(command, arguments)):
            folder, flags = fetch_model(needs)
            if needs.data:
                flags += _render_data(needs, folder)
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
    replace_process([*flags, command, *arguments])


def restore_default_signals() -> None:
    """Python ignores these, and a program that replaces it would inherit that."""
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)


def replace_process(arguments: list[str]) -> NoReturn:
    restore_default_signals()
    try:
        os.execv(PROGRAM, ["pullback", *arguments])
    except OSError as error:
        raise cannot_start(error) from None


def fetch_model(needs: Needs) -> tuple[str, list[str]]:
    """The model's folder, and the flags that tell the program of it."""
    folder = hub.as_folder(needs.model)
    return folder, [] if folder == needs.model else ["--fetched-model", folder]


def _render_data(needs: Needs, folder: str) -> list[str]:
    """Renders each file into memory, and returns the flags that name the results."""
    from .chat_template import read_chat_template  # noqa: PLC0415 (slow to import)
    from .rendering import render_file  # noqa: PLC0415

    template = read_chat_template(needs, folder)
    flags = ["--python", sys.executable]
    for path in needs.data:
        # The descriptor outlives `exec`, which keeps the process id. So ranks can open this path too.
        descriptor = os.memfd_create("examples", 0)
        try:
            with open(descriptor, "wb", closefd=False) as rendered:
                rendered.writelines(render_file(path, needs.encoding, template))
        except OSError as error:
            raise CommandError(f"cannot hold the examples of {path} in memory: {error.strerror}") from None
        flags += ["--rendered", f"/proc/{os.getpid()}/fd/{descriptor}"]
    return flags

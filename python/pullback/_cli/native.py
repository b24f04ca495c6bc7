"""`pullback train` and `pullback generate`, which are a native program."""

import os
import signal
from pathlib import Path
from typing import NoReturn

from . import hub
from .error import CommandError

_PROGRAM = Path(__file__).parents[1] / "bin" / "pullback"
_MODEL_OPTION = {"train": "--init", "generate": "--model"}
_GENERATE_SWITCHES = {"--json"}


def exec_native(command: str, arguments: list[str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status are the program's own."""
    if {"-h", "--help"}.isdisjoint(arguments):
        arguments = _with_local_model(command, arguments)
    # Python ignores these, and the program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execv(_PROGRAM, ["pullback", command, *arguments])
    except OSError as error:
        raise CommandError(f"cannot start {_PROGRAM}: {error.strerror}") from None


def _with_local_model(command: str, arguments: list[str]) -> list[str]:
    """The arguments, with a model's hub name replaced by its folder."""
    model_option = _MODEL_OPTION[command]
    result = []
    awaiting = None  # The option whose value comes next.
    for argument in arguments:
        if awaiting:
            result.append(hub.as_folder(argument) if awaiting == model_option else argument)
            awaiting = None
        elif argument.startswith("-"):
            option, equals, value = argument.partition("=")
            result.append(f"{option}={hub.as_folder(value)}" if equals and option == model_option else argument)
            # Only generate takes its model by position, so only there must other options' values be told from it.
            takes_value = option not in _GENERATE_SWITCHES if command == "generate" else option == model_option
            awaiting = option if takes_value and not equals else None
        else:
            result.append(hub.as_folder(argument) if command == "generate" else argument)
    return result

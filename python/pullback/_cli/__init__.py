"""The `pullback` command.

`train`, `generate`, `schedule` and `info` are a C++ program. `native` replaces this process with it, once the command
line's `needs` are met: `hub` fetches a model, and a file of examples goes through `data_file`, `formats` and
`rendering`, which lays chats out with the model's `chat_template`. `chat` stays alive beside the program, to render
each turn. `export` has the program merge an adapter, and `gguf_model` and `gguf_tokenizer` convert the result.

`run` runs a Python program with `torch` resolving to Pullback: `options` parses its command line, and `ranks` decides
whether to hand it to the library's launcher. `activation` makes `torch` resolve to Pullback without `run`.

Only `distributed.run` imports from this package. Its slow imports are deferred, because every rank starts through it.
"""

import sys

from .._C import __version__
from .error import CommandError
from .native import exec_native
from .run import run

_HELP = """\
usage: pullback COMMAND [ARGS...]

commands:
  train       Train a byte-level GPT-2, or fine-tune a pretrained model
  chat        Talk to a model or an adapter
  generate    Continue a text with a model
  export      Merge an adapter into its model, as a Hugging Face folder or as GGUF
  schedule    Compare pipeline schedules, and draw one
  run         Run a program with `torch` resolving to Pullback
  activate    Make `torch` resolve to Pullback in this whole virtual environment
  deactivate  Undo that
  info        Show the processor, threads and libraries, for a bug report

options:
  -h, --help  Show this text; after a command, show that command's
  --version   Show Pullback's version"""


def main() -> int:
    """Runs the command in `sys.argv` and returns the exit status."""
    try:
        match sys.argv[1:]:
            case ["run", *arguments]:
                run(arguments)
            case ["activate" | "deactivate" as command, *arguments]:
                from . import activation  # noqa: PLC0415 (slow to import)

                getattr(activation, command)(arguments)
            case ["train" | "generate" | "schedule" as command, *arguments]:
                exec_native(command, arguments)
            case ["chat", *arguments]:
                from .chat import chat  # noqa: PLC0415 (slow to import)

                return chat(arguments)
            case ["export", *arguments]:
                from .export import export  # noqa: PLC0415 (slow to import)

                return export(arguments)
            case ["info", *arguments]:
                if not arguments:
                    print(f"{'Python':14}{sys.version.split()[0]} at {sys.executable}", flush=True)
                exec_native("info", arguments)
            case ["--version", *_]:
                print(f"pullback {__version__}")
            case [] | ["-h" | "--help", *_]:
                print(_HELP)
            case [unknown, *_]:
                commands = "train, chat, generate, export, schedule, run, activate, deactivate and info"
                raise CommandError(f"unknown command {unknown!r}; the commands are {commands}", status=2)
    except CommandError as error:
        print(f"pullback: error: {error}", file=sys.stderr)
        return error.status
    return 0

"""`pullback run`: runs a program as `python` would, with `torch` resolving to Pullback."""

import builtins
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from .. import _missing
from . import alias, ranks
from .error import CommandError

_HELP = """\
usage: pullback run [OPTIONS] [--] SCRIPT [ARGS...]
       pullback run [OPTIONS] -m MODULE [ARGS...]

Runs a Python program with `torch` and every `torch.*` import resolving to Pullback.

options:
  --nproc-per-node N    Start N ranks on each host; `auto` or `cpu` starts one for each core
  --hosts A,B,...       The hosts, which mpirun reaches by ssh (default: this one)
  --hostfile FILE       The same, from a file in Open MPI's format
  --shutdown-timeout S  The seconds that ranks have to end after Ctrl-C, SIGTERM or SIGHUP (default: 30)
  --master-addr HOST    Sets MASTER_ADDR
  --master-port PORT    Sets MASTER_PORT

torchrun's other options, with hyphens or underscores:
  ignored               --standalone, --rdzv-backend, --rdzv-endpoint, --rdzv-id, --rdzv-conf,
                        --node-rank, --local-addr, --max-restarts, --monitor-interval, --role,
                        --start-method, --run-path, --event-log-handler, --numa-binding,
                        --signals-to-handle
  ignored, and warns    --log-dir, -r/--redirects, -t/--tee, --local-ranks-filter, --logs-specs,
                        --duplicate-stdout-filters, --duplicate-stderr-filters
  refused               --no-python, --virtual-local-rank, and --nnodes above 1 without hosts"""


def run(arguments: list[str]) -> None:
    options, program = ranks.split_options(arguments)
    if "help" in options:
        print(_HELP)
        return
    if not program:
        raise CommandError("run needs a script, or -m and a module", status=2)
    ranks.start(options, program)
    name, *rest = program
    if "module" in options:
        _run_module(name, ["-m", *rest], Path.cwd())
    elif pkgutil.get_importer(name):  # A folder or a zip file.
        _run_module("__main__", program, Path(name).absolute())
    else:
        _run_script(Path(name).absolute(), program)


def _run_module(name: str, argv: list[str], folder: Path) -> None:
    _become_program(argv, folder)
    try:
        # The interpreter's own entry for `-m`. The public `run_module` would undo `__main__` before exit handlers and
        # remaining threads have run.
        runpy._run_module_as_main(name, alter_argv=argv[0] == "-m")  # type: ignore[attr-defined]
    except BaseException as error:
        _hide_launcher_frames(error)
        raise


def _run_script(path: Path, argv: list[str]) -> None:
    file = str(path)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise CommandError(f"cannot open {file}: {error.strerror}", status=2) from None
    namespace = vars(_become_program(argv, path.resolve().parent))
    namespace.update(__file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), namespace)
    except BaseException as error:
        _hide_launcher_frames(error)
        raise


def _become_program(argv: list[str], folder: Path) -> ModuleType:
    """Replaces the launcher's arguments, first import folder and main module, and returns the new main module."""
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    alias.install()
    return main


def _hide_launcher_frames(error: BaseException) -> None:
    """Leaves the report and the exit status to the interpreter, but starts the traceback below the caller."""
    _missing.annotate(error)
    report = sys.excepthook
    trace = error.__traceback__.tb_next if error.__traceback__ else None
    sys.excepthook = lambda kind, value, _: report(kind, value.with_traceback(trace), trace)

"""`pullback run`: runs a program as `python` would, with `torch` resolving to Pullback."""

import builtins
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from .._compat import missing, torch_alias
from . import options, ranks
from .error import CommandError


def run(arguments: list[str]) -> None:
    given = options.parse(arguments)
    ranks.start(given)
    program = given.program
    name, *rest = program
    if given.module:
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
    torch_alias.install()
    return main


def _hide_launcher_frames(error: BaseException) -> None:
    """Makes the traceback of an uncaught error start in the user's program. The interpreter still reports it."""
    missing.annotate(error)
    report = sys.excepthook
    trace = error.__traceback__.tb_next if error.__traceback__ else None
    sys.excepthook = lambda kind, value, _: report(kind, value.with_traceback(trace), trace)

"""`pullback run`: runs a program as `python` or a shell would, with `torch` resolving to Pullback."""

import builtins
import os
import pkgutil
import runpy
import shutil
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from .._compat import missing, torch_alias
from .._compat.startup import _pullback_as_torch
from . import options, ranks
from .error import CommandError
from .native import restore_default_signals


def run(arguments: list[str]) -> None:
    given = options.parse(arguments)
    _pass_alias_to_children()
    ranks.start(given)
    program = given.program
    if not program:
        _become_command([sys.executable])
    name, *rest = program
    if given.module:
        _run_module(name, ["-m", *rest], Path.cwd())
    elif given.code:
        _run_source(name, "<string>", vars(_become_program(["-c", *rest], "")))
    elif name == "torchrun":  # It need not be on the PATH.
        run(["--nproc-per-node", "1", *rest])
    elif given.no_python or _is_command(name):
        _become_command(program)
    elif pkgutil.get_importer(name):  # A folder or a zip file.
        _run_module("__main__", program, Path(name).absolute())
    else:
        _run_script(Path(name).absolute(), program)


def _pass_alias_to_children() -> None:
    folder = str(Path(_pullback_as_torch.__file__).parent)
    given = os.environ.get("PYTHONPATH")
    others = [each for each in given.split(os.pathsep) if each != folder] if given else []
    os.environ.update({_pullback_as_torch.VARIABLE: "1", "PYTHONPATH": os.pathsep.join([folder, *others])})


def _is_command(name: str) -> bool:
    """A Python program at that path comes before a command on the PATH."""
    path = Path(name)
    if shutil.which(name) is None or (path / "__main__.py").exists():
        return False
    if not path.is_file():
        return True
    with path.open("rb") as file:
        first_line = file.readline(256)
    return first_line.startswith((b"\x7fELF", b"#!")) and path.suffix != ".py" and not _names_python(first_line)


def _names_python(first_line: bytes) -> bool:
    return first_line.startswith(b"#!") and b"python" in first_line


def _become_command(command: list[str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status are the command's own."""
    restore_default_signals()
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise CommandError(f"cannot run {command[0]}: {error.strerror}", status=2) from None


def _run_module(name: str, argv: list[str], folder: Path) -> None:
    _become_program(argv, str(folder))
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
        hint = "" if path.suffix or os.sep in argv[0] else f"; and the PATH has no command {argv[0]}"
        raise CommandError(f"cannot open {file}: {error.strerror}{hint}", status=2) from None
    namespace = vars(_become_program(argv, str(path.resolve().parent)))
    namespace.update(__file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file))
    _run_source(source, file, namespace)


def _run_source(source: str | bytes, file: str, namespace: dict[str, Any]) -> None:
    try:
        exec(compile(source, file, "exec", dont_inherit=True), namespace)
    except BaseException as error:
        _hide_launcher_frames(error)
        raise


def _become_program(argv: list[str], folder: str) -> ModuleType:
    """Replaces the launcher's arguments, first import folder and main module, and returns the new main module."""
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    _pullback_as_torch.install()
    torch_alias.install()
    return main


def _hide_launcher_frames(error: BaseException) -> None:
    """Makes the traceback of an uncaught error start in the user's program. The interpreter still reports it."""
    missing.annotate(error)
    report = sys.excepthook
    trace = error.__traceback__.tb_next if error.__traceback__ else None
    sys.excepthook = lambda kind, value, _: report(kind, value.with_traceback(trace), trace)

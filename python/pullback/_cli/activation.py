"""`pullback activate` and `deactivate`: make `torch` mean Pullback in a whole environment, and undo that.

The switch is a `.pth` file, which installs a copy of the import hook whenever Python starts. Where PyTorch is absent,
there is also a `torchrun` command, and a placeholder: the record of a package `torch`, which satisfies installers.
No file of PyTorch's is written or removed. Each step is atomic and can be repeated, so either command mends whatever an
interrupted one has left.
"""

import argparse
import importlib.metadata
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from .._compat.startup import _pullback_as_torch
from ..torch_version import __version__
from .error import CommandError
from .options import Parser

_SITE = Path(sysconfig.get_path("purelib"))
_SWITCH = _SITE / "pullback-activated.pth"
_HOOK = _SITE / "_pullback_activated.py"
_TORCHRUN = Path(sysconfig.get_path("scripts"), "torchrun")
_NOTICE = _SITE / "torch.py"
_PLACEHOLDERS = "torch-*+pullback.*.dist-info"
_UNFINISHED = ".pullback-unfinished"

# It tells these two files from others of the same name.
_MARK = "# Written by `pullback activate`, and removed by `pullback deactivate`.\n"
_TORCHRUN_TEXT = f'#!/bin/sh\n{_MARK}exec {shlex.quote(sys.executable)} -m pullback run torchrun "$@"\n'
# An import gets this far only if the hook has let it pass, and PyTorch has no folder beside it.
_NOTICE_TEXT = f"""{_MARK}raise ModuleNotFoundError(
    "PyTorch is not installed, and Pullback is uninstalled or switched off. Either install Pullback and run "
    "`pullback activate`, or run `pip uninstall torch` and then install PyTorch",
    name="torch",
)
"""


def activate(arguments: list[str]) -> None:
    parser = _parser("activate", "Makes `torch` mean Pullback for every program of this Python environment.")
    parser.add_argument("--system", action="store_true", help="allow a Python that is not in a virtual environment")
    is_allowed = parser.parse_args(arguments).system
    if not (is_allowed or sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir()):
        raise CommandError(
            f"{sys.executable} is not in a virtual environment, so every program that uses it would get Pullback as "
            "`torch`. Pass --system if you mean that, or use `pullback run`"
        )
    try:
        _remove_unfinished()
        _write(_HOOK, Path(_pullback_as_torch.__file__).read_text())
        _write(_SWITCH, f"import {_HOOK.stem}; {_HOOK.stem}.install(activated=True)\n")
        if _is_free(_TORCHRUN):
            _write(_TORCHRUN, _TORCHRUN_TEXT, mode=0o755)
        pytorch = next(_versions_of_pytorch(), None)
        _remove_placeholders(but=None if pytorch else _add_placeholder())
    except OSError as error:
        raise _cannot_change(error) from None
    kept = f" PyTorch {pytorch} stays installed." if pytorch else ""
    print(f"`torch` now means Pullback in {sys.prefix}.{kept} `pullback deactivate` undoes this.")


def deactivate(arguments: list[str]) -> None:
    _parser("deactivate", "Undoes `pullback activate`.").parse_args(arguments)
    was_active = _SWITCH.exists()
    try:
        _remove_unfinished()
        _remove_placeholders(but=None)
        for path in (_SWITCH, _HOOK, _TORCHRUN):
            _remove(path)
    except OSError as error:
        raise _cannot_change(error) from None
    print(f"`torch` no longer means Pullback in {sys.prefix}." if was_active else f"{sys.prefix} is not activated.")


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    return Parser(prog=f"pullback {command}", description=description, allow_abbrev=False)


def _cannot_change(error: OSError) -> CommandError:
    return CommandError(
        f"cannot change {Path(error.filename or _SITE).parent}: {error.strerror}. `pullback run` needs no change to "
        "the environment"
    )


def _versions_of_pytorch() -> Iterator[str]:
    # A list other than `sys.path` itself keeps the hook from answering.
    found = importlib.metadata.distributions(name="torch", path=[*sys.path])
    return (each.version for each in found if "+pullback." not in (each.version or ""))


def _add_placeholder() -> Path:
    """Its RECORD lets an installer replace it with PyTorch. That leaves the switch on."""
    folder = _SITE / f"torch-{__version__}.dist-info"
    if _is_free(_NOTICE):
        _write(_NOTICE, _NOTICE_TEXT)
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {__version__}\nSummary: Pullback, activated\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: pullback\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "INSTALLER": "pullback\n",
    }
    owned = [*(folder / name for name in (*files, "RECORD")), *filter(_is_marked, (_NOTICE, _TORCHRUN))]
    files["RECORD"] = "".join(f"{os.path.relpath(path, _SITE)},,\n" for path in owned)
    if not folder.exists():
        unfinished = _SITE / _UNFINISHED
        unfinished.mkdir()
        for name, text in files.items():
            (unfinished / name).write_text(text)
        unfinished.rename(folder)
    return folder


def _remove_placeholders(but: Path | None) -> None:
    for folder in [*_SITE.glob(_PLACEHOLDERS)]:
        if folder != but:
            shutil.rmtree(folder.rename(_SITE / _UNFINISHED))
    if but is None:
        _remove(_NOTICE)


def _is_marked(path: Path) -> bool:
    return path.is_file() and _MARK.encode() in path.read_bytes()


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) or _is_marked(path)


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    unfinished = path.with_name(_UNFINISHED)
    unfinished.write_text(text, encoding="utf-8")
    unfinished.chmod(mode)
    unfinished.replace(path)


def _remove(path: Path) -> None:
    if path.exists() and (path in (_SWITCH, _HOOK) or _is_marked(path)):
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink()
        path.unlink()


def _remove_unfinished() -> None:
    for path in (_SITE / _UNFINISHED, _TORCHRUN.with_name(_UNFINISHED)):
        if path.is_dir():
            shutil.rmtree(path)
        elif path.exists():
            path.unlink()

"""`pullback export`: the native program merges an adapter into a model folder, which may then become a GGUF file."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .error import CommandError
from .native import fetch_model
from .needs import PROGRAM, needs_of


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}; see --help", status=2)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser("pullback export", description="Merge an adapter into its model.", allow_abbrev=False)
    parser.add_argument("model", nargs="?", help="an adapter or a model (default: the latest out/run-N with weights)")
    parser.add_argument("--out", metavar="FOLDER", help="write a Hugging Face model folder, in float32")
    parser.add_argument("--gguf", metavar="FILE", type=Path, help="write a file for llama.cpp")
    parser.add_argument("--type", choices=("f32", "f16", "q8_0"), help="of the matrices in that file (default: f16)")
    options = parser.parse_args(arguments)
    if options.out is None and options.gguf is None:
        parser.error("name the result with --out or --gguf")
    if options.type and options.gguf is None:
        parser.error("--type applies only to --gguf")
    # The folder is written beside its place and then renamed, which would leave the user's shell in a deleted folder.
    if options.out is not None and os.path.realpath(options.out) == os.path.realpath("."):
        parser.error("--out is the working directory, but must be a new or empty folder other than that")
    return options


def _check_may_write(gguf: Path, out: str | None) -> None:
    """Merging a model takes minutes, so a bad path is reported first."""
    if gguf.is_dir():
        raise CommandError(f"--gguf is {gguf}, which is a folder; name a file")
    if not gguf.parent.is_dir() and (out is None or os.path.realpath(out) != os.path.realpath(gguf.parent)):
        raise CommandError(f"cannot write {gguf}: there is no folder {gguf.parent}")
    if gguf.is_file():
        with gguf.open("rb") as file:
            if file.read(4) not in (b"GGUF", b""):
                raise CommandError(f"{gguf} is not a GGUF file, and would be lost; choose another --gguf")


def _gguf_writer() -> Callable[[Path, dict[str, Any], Path, str], None]:
    try:
        from .gguf_model import write_gguf  # noqa: PLC0415 (optional)
    except ModuleNotFoundError as error:
        raise CommandError(f"--gguf needs `pip install gguf safetensors`: {error}") from None
    return write_gguf


def _merge(model: str | None, out: str) -> dict[str, Any]:
    """Returns the resolved configuration. If the program fails, it has said why, and this process ends likewise."""
    arguments = [f"--out={out}", "--print-config", *([] if model is None else ["--", model])]
    needs = needs_of("export", arguments)
    flags = fetch_model(needs)[1] if needs else []
    done = subprocess.run([PROGRAM, *flags, "export", *arguments], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(done.returncode if done.returncode > 0 else 128 - done.returncode)
    return json.loads(done.stdout)


def export(arguments: list[str]) -> int:
    options = _parse(arguments)
    try:
        if options.gguf is None:
            _merge(options.model, options.out)
            return 0
        _check_may_write(options.gguf, options.out)
        write_gguf = _gguf_writer()
        # Beside the result, because the system's temporary folder is often memory.
        with (
            tempfile.TemporaryDirectory(prefix=".pullback-export-", dir=options.gguf.parent)
            if options.out is None
            else contextlib.nullcontext(options.out)
        ) as folder:
            write_gguf(Path(folder), _merge(options.model, folder), options.gguf, options.type or "f16")
    except OSError as error:
        raise CommandError(f"cannot write {options.gguf or options.out}: {error.strerror}") from None
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0

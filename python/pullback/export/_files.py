"""Reads and writes a program at a path or in a stream, with the caller's extra files."""

import base64
import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from .. import _C
from ._signature import Signature

File = str | os.PathLike[str] | IO[bytes]
_ZIP_START = b"PK\x03\x04"


def write(native: Any, file: File, extra_files: Mapping[str, str | bytes] | None) -> None:
    own, signature = native.signature, Signature.of(native)
    signature.extra_files = {
        name: base64.b64encode(contents.encode() if isinstance(contents, str) else contents).decode()
        for name, contents in (extra_files or {}).items()
    }
    native.signature = signature.text()
    try:
        if isinstance(file, str | os.PathLike):
            native.save(file)
            return
        with tempfile.TemporaryDirectory() as folder:
            native.save(path := Path(folder, "program"))
            with path.open("rb") as saved:
                shutil.copyfileobj(saved, file)
    finally:
        native.signature = own


def read(file: File) -> tuple[Any, dict[str, bytes]]:
    """The program and its extra files."""
    if not isinstance(file, str | os.PathLike):
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "stream")).open("wb") as copy:
                shutil.copyfileobj(file, copy)
            return read(path)
    _refuse_pytorchs(Path(file))
    native = _C._export.Module.load(file)
    extra_files = Signature.of(native).extra_files
    return native, {name: base64.b64decode(contents) for name, contents in extra_files.items()}


def _refuse_pytorchs(path: Path) -> None:
    """PyTorch's programs and checkpoints are zip files, and Pullback's programs are not."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        if file.read(len(_ZIP_START)) != _ZIP_START or not zipfile.is_zipfile(file):
            return
        with zipfile.ZipFile(file) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    if "data.pkl" in names and "constants.pkl" not in names:
        raise RuntimeError(f"{path} was written by torch.save and holds no program; read it with torch.load")
    kind = "a TorchScript file" if "constants.pkl" in names else "a zip file, as the programs that PyTorch exports are"
    raise RuntimeError(
        f"{path} is {kind}. Pullback reads only the programs that it has saved itself. Save the model's state_dict() "
        "in PyTorch, load that into the model's class here, and trace or export the model again"
    )

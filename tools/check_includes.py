"""Checks the direction of includes in the library: `check_includes.py SOURCE_FOLDER`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The order of the subfolders of each folder. A subfolder may include those in earlier rows, and the files that lie
# directly in a folder may include all of its subfolders. The subfolders of a folder that is not listed are free.
ORDER = {
    "pullback": [
        "base",
        "sym",
        "scalar",
        "kernels",
        "comm",
        "core",
        "ops",
        "autograd",
        "sparse transforms",
        "compiler testing",
        "nn",
        "optim io",
        "export",
        "distributed about",
    ],
    "pullback/ops": ["support", "creation shape pointwise reduce index", "fft linalg random", "nn", "optim"],
    "pullback/ops/nn": ["support", "activation dropout embedding conv pool", "norm resample attention recurrent loss"],
    "pullback/compiler": ["graph", "passes", "codegen", "plan", "idioms", "capture"],
    "pullback/distributed": ["collectives", "dtensor", "parallel", "checkpoint", "pipelining"],
    "pullback/distributed/pipelining": ["schedule"],
}
# Folders in one row may not include each other, except these: the derivatives of each are written in the others' ops.
MUTUAL = {f"pullback/ops/{family}" for family in ("creation", "shape", "pointwise", "reduce", "index")}
# A file that included one of these would be rebuilt whenever any op's header changes.
UMBRELLAS = {"pullback/pullback.h", "pullback/ops/ops.h"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]((?:pullback|\.\.)/[^">]+)')


def row_of(folder: Path) -> int | None:
    rows = ORDER[folder.parent.as_posix()]
    return next((number for number, row in enumerate(rows) if folder.name in row.split()), None)


def may_include(file: Path, header: Path) -> bool:
    """Compares the two paths at the folder where they part."""
    if file.as_posix() in UMBRELLAS or file == header:
        return True
    if header.as_posix() in UMBRELLAS or ".." in header.parts:
        return False
    depth = next(i for i, (a, b) in enumerate(zip(file.parts, header.parts, strict=False)) if a != b)
    own, other = Path(*file.parts[: depth + 1]), Path(*header.parts[: depth + 1])
    if own.parent.as_posix() not in ORDER or own == file or {own.as_posix(), other.as_posix()} <= MUTUAL:
        return True
    own_row, other_row = row_of(own), row_of(other)
    return own_row is not None and other_row is not None and other_row < own_row


def violations(sources: Path) -> Iterator[str]:
    if not (sources / "pullback").is_dir():
        yield f"{sources} has no folder named pullback, so nothing was checked"
    for path in sorted(sources.rglob("*")):
        relative = path.relative_to(sources)
        if path.is_dir() and relative.parent.as_posix() in ORDER and row_of(relative) is None:
            yield f"{path}: this folder has no row in {Path(__file__).name}"
        if path.suffix not in (".h", ".cpp"):
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if (match := INCLUDE.match(line)) and not may_include(relative, Path(match[1])):
                yield f"{path}:{number}: this folder may not include {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)

"""Checks that each folder of src/pullback includes only itself and the folders that it is built on."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include those in earlier rows, but not the others in its own.
ROWS = [
    {"base"},
    {"sym"},
    {"scalar"},
    {"kernels"},
    {"comm"},
    {"core"},
    {"ops"},
    {"autograd"},
    {"sparse", "transforms"},
    {"graph"},
    {"codegen"},
    {"compile"},
    {"nn"},
    {"optim", "io"},
    {"export"},
    {"distributed", "about"},
]
ROW_OF = {folder: number for number, row in enumerate(ROWS) for folder in row}
INCLUDE = re.compile(r'\s*#\s*include\s*["<](?:pullback/|(?=\.\./))([^/">]+)')


def violations(root: Path) -> Iterator[str]:
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        if folder.name not in ROW_OF:
            yield f"{folder}: this folder has no row in {Path(__file__).name}"
            continue
        allowed = {folder.name}.union(*ROWS[: ROW_OF[folder.name]])
        for file in sorted([*folder.rglob("*.h"), *folder.rglob("*.cpp")]):
            for number, line in enumerate(file.read_text().splitlines(), 1):
                if (match := INCLUDE.match(line)) and match[1] not in allowed:
                    yield f"{file}:{number}: {folder.name} may not include {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)

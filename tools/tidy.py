"""Runs clang-tidy on the C++ sources: `tidy.py BUILD_FOLDER [SOURCE_FOLDER...]`.

Nearly all of clang-tidy's time goes to the headers that each file includes again, so a folder's files are checked as
one generated translation unit. Their file-local names must therefore differ within a folder.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("src/pullback/*/", "src/supervisor/", "apps/", "bindings/", "tests/*/")


def preprocessor_flags(build: Path) -> list[str]:
    """The include paths and definitions of all the project's targets together."""
    flags: dict[str, None] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "site-packages" in entry["file"]:  # nanobind's own sources have definitions that its users must not.
            continue
        words = iter(shlex.split(entry["command"]))
        for word in words:
            if word == "-isystem":
                flags[word + next(words)] = None
            elif word.startswith(("-I", "-D")):
                flags[word] = None
    return list(flags)


def write_unit(folder: Path, build: Path) -> Path:
    unit = build / "tidy" / ("-".join(folder.relative_to(ROOT).parts) + ".cpp")
    unit.parent.mkdir(exist_ok=True)
    unit.write_text("".join(f'#include "{file}"\n' for file in sorted(folder.rglob("*.cpp"))))
    return unit


def passes(unit: Path, flags: list[str]) -> bool:
    command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    print(result.stdout if result.returncode else f"clang-tidy: {unit.stem} is clean", flush=True)
    return result.returncode == 0


def main(build: Path, *chosen: Path) -> int:
    folders = chosen or [folder for pattern in FOLDERS for folder in sorted(ROOT.glob(pattern))]
    units = [write_unit(folder, build) for folder in folders if any(folder.rglob("*.cpp"))]
    # Highway would otherwise have each kernel parsed once for every instruction set.
    flags = ["-std=c++20", "-fopenmp", "-DHWY_COMPILE_ONLY_STATIC", *preprocessor_flags(build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(unit, flags), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))

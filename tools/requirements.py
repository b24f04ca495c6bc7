"""Prints what pyproject.toml requires for one job: `build` (to build and run the package), or an extra's name.

`pip install .[extra]` would build the package again just to learn this.
"""

import sys
import tomllib
from pathlib import Path


def main(job: str) -> None:
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    project = settings["project"]
    jobs = {"build": settings["build-system"]["requires"] + project["dependencies"], **project["optional-dependencies"]}
    print(*jobs[job], sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

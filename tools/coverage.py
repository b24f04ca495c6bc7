"""Writes docs/coverage.md: `coverage.py OPINFO_OUTPUT`.

The ops come from the saved output of a whole run of the operator checker, and the names from comparing the installed
Pullback with the installed PyTorch.
"""

import functools
import importlib
import inspect
import re
import sys
import textwrap
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pullback import _unsupported

PAGE = Path(__file__).resolve().parents[1] / "docs" / "coverage.md"
SUMMARY = re.compile(r"^opinfo: (\d+) of (\d+) ops pass \(\d+ wrong, \d+ missing\), (\d+) samples$", re.MULTILINE)
FAULT = re.compile(r"^(missing|wrong) (\S+): ", re.MULTILINE)
NAMESPACES = [
    *("", "Tensor", "linalg", "special", "autograd", "func", "amp", "compiler", "distributions"),
    *("nn", "nn.Module", "nn.functional", "nn.init", "nn.utils", "nn.utils.rnn", "optim", "optim.lr_scheduler"),
    "utils.data",
]
INTRODUCTION = """\
# Coverage

`python tools/coverage.py OPINFO_OUTPUT` writes this page. The table counts the public functions, classes and members
that have a docstring in PyTorch {version}, and lists those that Pullback lacks. Complex numbers, FFT, matrix
factorisations, quantisation, accelerators and sparse layouts other than COO are out of scope, and count as lacking.
[Running PyTorch programs](python.md) says how the names that exist differ.

| Namespace | Present | Of |
|---|---|---|"""
OPS = """\
## Ops

Pullback is held against OpInfo, PyTorch's operator test database. An op passes if, for each of its samples in float32,
float64, int64 and bool, the results and the float64 gradients are PyTorch's, and bad arguments raise. Besides the areas
above, private ops and most of those that only `special` offers are out of scope.

**{passed} of the {total} ops in scope pass ({share:.1%}), on {samples:,} samples.**

| Verdict | Count | Ops |
|---|---|---|"""
UNSUPPORTED = """\
## Names that only exist

Libraries import these, subclass them or test against them. Calling one raises `NotImplementedError`.

| Module | Names |
|---|---|"""


def resolve(package: str, path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), importlib.import_module(package))


def documented(namespace: Any) -> list[str]:
    def belongs(value: Any) -> bool:
        is_member = callable(value) or inspect.isdatadescriptor(value)
        return is_member and bool(value.__doc__) and (getattr(value, "__module__", None) or "torch").startswith("torch")

    return [name for name in dir(namespace) if not name.startswith("_") and belongs(getattr(namespace, name, None))]


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def name_sections() -> tuple[str, list[str]]:
    """The table of counts, and a section for each namespace that lacks something."""
    overview = [INTRODUCTION.format(version=resolve("torch", "__version__").partition("+")[0])]
    lacking = []
    for path in NAMESPACES:
        names, ours = documented(resolve("torch", path)), resolve("pullback", path)
        absent = [name for name in names if isinstance(getattr(ours, name, None), _unsupported.Unsupported | None)]
        overview.append(f"| `{path or 'torch'}` | {len(names) - len(absent)} | {len(names)} |")
        if absent:
            lacking.append(f"## Lacking in `{path or 'torch'}`\n\n{textwrap.fill(listed(absent), 120)}")
    return "\n".join(overview), lacking


def ops_section(output: str) -> str:
    summary = SUMMARY.search(output)
    if summary is None:
        raise ValueError("the output has no summary line, so the run did not finish")
    passed, total, samples = map(int, summary.groups())
    faults = set(FAULT.findall(output))
    lines = [OPS.format(passed=passed, total=total, share=passed / total, samples=samples)]
    for kind in ("missing", "wrong"):
        names = sorted(name for found, name in faults if found == kind)
        lines.append(f"| {kind.capitalize()} | {len(names)} | {listed(names)} |")
    return "\n".join(lines)


def unsupported_section() -> str:
    rows = [
        f"| `{module or 'torch'}` | {listed(names.split()) or 'The module alone'} |"
        for module, names in _unsupported.NAMES.items()
    ]
    dtypes = f"No tensor can have these dtypes:\n{textwrap.fill(listed(_unsupported.DTYPES), 120)}."
    return "\n".join([UNSUPPORTED, *rows, "", dtypes])


def page(output: str) -> str:
    ops = ops_section(output)
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of deprecated names as they are looked up.
        overview, lacking = name_sections()
    return "\n\n".join([overview, ops, *lacking, unsupported_section()]) + "\n"


def main(arguments: list[str]) -> str | None:
    if len(arguments) != 1:
        return __doc__
    try:
        PAGE.write_text(page(Path(arguments[0]).read_text()))
    except (OSError, ValueError) as error:
        return f"coverage.py: {error}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Prints docs/coverage.md, by comparing the names of the installed Pullback with those of the installed PyTorch."""

import functools
import importlib
import inspect
import textwrap
import warnings
from collections.abc import Iterable
from typing import Any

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
"""

UNSUPPORTED = """\
## Names that only exist

Libraries import these, subclass them or test against them. Calling one raises `NotImplementedError`.
"""


def resolve(package: str, path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), importlib.import_module(package))


def documented(namespace: Any) -> list[str]:
    def belongs(value: Any) -> bool:
        is_member = callable(value) or inspect.isdatadescriptor(value)
        return is_member and bool(value.__doc__) and (getattr(value, "__module__", None) or "torch").startswith("torch")

    return [name for name in dir(namespace) if not name.startswith("_") and belongs(getattr(namespace, name, None))]


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def main() -> None:
    warnings.simplefilter("ignore")
    unsupported = resolve("pullback", "_unsupported")
    table = ["| Namespace | Present | Of |", "|---|---|---|"]
    sections = []
    for path in NAMESPACES:
        names, ours = documented(resolve("torch", path)), resolve("pullback", path)
        absent = [name for name in names if type(getattr(ours, name, None)) in (type(None), unsupported.Unsupported)]
        table.append(f"| `{path or 'torch'}` | {len(names) - len(absent)} | {len(names)} |")
        if absent:
            sections.append(f"## Lacking in `{path or 'torch'}`\n\n{textwrap.fill(listed(absent), 120)}\n")
    print(INTRODUCTION.format(version=resolve("torch", "__version__").partition("+")[0]))
    print(*table, "", *sections, UNSUPPORTED, "| Module | Names |", "|---|---|", sep="\n")
    for module, names in unsupported.NAMES.items():
        print(f"| `{module or 'torch'}` | {listed(names.split()) or 'The module alone'} |")
    print(f"\nNo tensor can have these dtypes:\n{textwrap.fill(listed(unsupported.DTYPES), 120)}.")


if __name__ == "__main__":
    main()

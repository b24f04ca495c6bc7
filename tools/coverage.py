"""Writes docs/coverage.md: `coverage.py OPINFO_OUTPUT`.

The ops come from the saved output of a whole run of the operator checker, and the names from coverage_page.py.
"""

import contextlib
import io
import re
import sys
from pathlib import Path

import coverage_page

PAGE = Path(__file__).resolve().parents[1] / "docs" / "coverage.md"
SUMMARY = re.compile(r"^opinfo: (\d+) of (\d+) ops pass \((\d+) wrong, (\d+) missing\), (\d+) samples$", re.MULTILINE)
FAULT = re.compile(r"^(missing|wrong) (\S+): ", re.MULTILINE)

OPS = """
## Ops

Pullback is held against OpInfo, PyTorch's operator test database. An op passes if, for each of its samples in float32,
float64, int64 and bool, the results and the float64 gradients are PyTorch's, and bad arguments raise. Besides the areas
above, private ops and most of those that only `special` offers are out of scope.

**{passed} of the {total} ops in scope pass ({share:.1%}), on {samples:,} samples.**

| Verdict | Count | Ops |
|---|---|---|
"""


def ops_section(output: str) -> str:
    summary = SUMMARY.search(output)
    if summary is None:
        raise ValueError("the output has no summary line, so the run did not finish")
    passed, total, _, _, samples = map(int, summary.groups())
    faults = set(FAULT.findall(output))
    text = OPS.format(passed=passed, total=total, share=passed / total, samples=samples)
    for kind in ("missing", "wrong"):
        names = sorted(name for found, name in faults if found == kind)
        text += f"| {kind.capitalize()} | {len(names)} | {coverage_page.listed(names)} |\n"
    return text


def page(output: str) -> str:
    ops = ops_section(output)
    with contextlib.redirect_stdout(io.StringIO()) as names:
        coverage_page.main()
    overview, heading, rest = names.getvalue().partition("\n## ")
    return overview + ops + heading + rest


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

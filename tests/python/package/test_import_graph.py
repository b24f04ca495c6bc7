"""tools/check_imports.py, which `make lint` runs on the package."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[3] / "tools/check_imports.py"


def check(folder, source):
    """In a package whose `__init__` and `a` import `b`, `source` is that of `b`."""
    files = {"__init__": "from . import b\nname = 1", "a": "from . import b", "b": source, "c": ""}
    files |= {"sub/__init__": "from .. import a", "sub/leaf": ""}
    (folder / "package/sub").mkdir(parents=True)
    for name, text in files.items():
        (folder / f"package/{name}.py").write_text(text)
    return subprocess.run([sys.executable, TOOL, folder / "package"], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "source",
    [
        "from .a import x",
        "import package.a",
        "def f():\n    from . import a",
        "importlib.import_module('package.a')",
        "sys.modules['package.a']",
        "from . import name",
        "from .sub import leaf",
        "if TYPE_CHECKING:\n    pass\nelse:\n    from . import a",
    ],
)
def test_a_cycle_is_named_however_it_is_closed(tmp_path, source):
    result = check(tmp_path, source)
    assert result.returncode == 1 and "import cycle: " in result.stderr and "package.b imports " in result.stderr


@pytest.mark.parametrize("source", ["from . import c", "if typing.TYPE_CHECKING:\n    from . import a"])
def test_a_sibling_and_an_import_for_type_checkers_close_none(tmp_path, source):
    assert check(tmp_path, source).returncode == 0


def test_a_folder_without_modules_does_not_pass(tmp_path):
    result = subprocess.run([sys.executable, TOOL, tmp_path], capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "nothing was checked" in result.stderr

"""`pullback activate` and `deactivate`, in new virtual environments."""

import os
import shutil
import subprocess
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

import pullback

WHICH = "import importlib.metadata as m, torch; print(torch.__spec__.name, m.version('torch').partition('+')[0])"


class Environment:
    """Has Pullback, NumPy and pip, as links."""

    def __init__(self, root):
        venv.create(root / "env", symlinks=True)
        self.root, self.bin = root, root / "env/bin"
        (self.site,) = root.glob("env/lib/*/site-packages")
        for package in (pullback, np):
            (self.site / package.__name__).symlink_to(Path(package.__file__).parent)
        # On Python 3.11, a process that has imported pip cannot import setuptools, which PyTorch needs.
        (self.site / "pip").symlink_to(distribution("pip").locate_file("pip"))

    def run(self, program, *arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PIP_"))}
        options = {"cwd": self.root, "env": inherited | variables, "timeout": 60}
        done = subprocess.run([self.bin / program, *arguments], capture_output=True, text=True, check=False, **options)
        return done.stdout + done.stderr

    def pullback(self, *arguments):
        return self.run("python", "-m", "pullback", *arguments)

    def pip(self, *arguments):
        return self.run("python", "-m", "pip", "--disable-pip-version-check", *arguments)

    def which(self, **variables):
        return self.run("python", "-c", WHICH, **variables).splitlines()[-1]

    def install(self, name, version, requires="", script=False):
        """Has pip install a package of that name, with no index to take its requirements from."""
        path, info = self.root / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", "")
            required = f"Requires-Dist: {requires}\n" * bool(requires)
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{required}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(
                f"{info}/entry_points.txt", "[console_scripts]\ntorchrun = torch.distributed.run:main" * script
            )
            wheel.writestr(f"{info}/RECORD", "")
        assert "Successfully installed" in (output := self.pip("install", "--no-index", path)), output

    def files(self):
        paths = (Path(folder, name) for folder, _, names in os.walk(self.root / "env") for name in names)
        return {path: path.read_bytes() for path in paths if not path.is_symlink() and path.suffix != ".pyc"}


@pytest.fixture
def env(tmp_path):
    (tmp_path / "rank.py").write_text("import os, torch; print(os.environ['RANK'], torch.__spec__.name)")
    return Environment(tmp_path)


def test_without_pytorch_programs_and_pip_find_torch(env):
    before = env.files()
    assert "now means Pullback" in env.pullback("activate")
    assert env.which() == "pullback 2.13.0"
    assert env.run("python", "-I", "-c", "import sys; print('pullback' in sys.modules)") == "False\n"
    assert env.run("torchrun", "rank.py") == "0 pullback\n"
    env.install("library", "1.0", requires="torch>=2.1")
    assert "No broken requirements" in env.pip("check")
    for folder in env.site.glob("library*"):
        shutil.rmtree(folder)
    assert "no longer" in env.pullback("deactivate")
    assert env.files() == before
    assert "not activated" in env.pullback("deactivate")


def test_an_installed_pytorch_is_hidden_and_left_as_it_is(env):
    env.install("torch", "2.5.0", script=True)
    before = env.files()
    assert "PyTorch 2.5.0 stays installed" in env.pullback("activate")
    assert before.items() < env.files().items()
    assert env.which() == "pullback 2.13.0"
    assert env.run("torchrun", "rank.py") == "0 pullback\n"
    assert env.which(PULLBACK_AS_TORCH="0") == "torch 2.5.0"
    assert "torch==2.5.0" in env.pip("list", "--format=freeze").split()
    env.pullback("deactivate")
    assert env.files() == before


def test_pytorch_can_be_installed_meanwhile_and_outlives_pullback(env):
    env.pullback("activate")
    env.install("torch", "2.5.0", script=True)
    assert env.which() == "pullback 2.13.0"
    (env.site / "pullback").rename(env.root / "uninstalled")
    assert env.run("python", "-c", WHICH) == "torch 2.5.0\n"
    (env.root / "uninstalled").rename(env.site / "pullback")
    env.pullback("deactivate")
    assert env.which() == "torch 2.5.0" and (env.bin / "torchrun").exists()


def test_with_neither_library_the_import_says_what_to_do(env):
    env.pullback("activate")
    (env.site / "pullback").unlink()
    assert "pip uninstall torch" in env.which()


@pytest.mark.parametrize(("command", "steps"), [("activate", 1), ("activate", 4), ("deactivate", 0)])
def test_either_command_mends_an_interrupted_one(env, command, steps):
    before = env.files()
    if command == "deactivate":
        env.pullback("activate")
    event = "os.rename" if command == "activate" else "shutil.rmtree"
    source = f"""
import itertools, os, sys
from pullback._cli import activation
counter = itertools.count()
sys.addaudithook(lambda event, _: event == {event!r} and next(counter) == {steps} and os._exit(1))
activation.{command}([])"""
    assert env.run("python", "-B", "-c", source) == ""
    env.pullback("activate")
    assert env.which() == "pullback 2.13.0"
    env.pullback("deactivate")
    assert env.files() == before


def test_an_environment_that_cannot_be_written_is_reported(env):
    (env.site / "_pullback_activated.py").mkdir()
    assert env.pullback("activate").startswith(f"pullback: error: cannot change {env.site}: ")
    assert not [*env.site.glob("*.pth")]


def test_a_python_outside_any_environment_is_refused(env):
    source = "import sys; from pullback._cli import main; sys.base_prefix = sys.prefix; main()"
    assert "Pass --system" in env.run("python", "-c", source, "activate")
    assert "now means Pullback" in env.run("python", "-c", source, "activate", "--system")


def test_the_wheels_hook_reaches_a_process_with_another_pythonpath(env):
    for name in ("pullback.pth", "_pullback_as_torch.py"):
        shutil.copy(env.site / "pullback/_compat/startup" / name, env.site)
    assert "No module named 'torch'" in env.which()
    assert env.pullback("run", "env", "PYTHONPATH=.", str(env.bin / "python"), "-c", WHICH) == "pullback 2.13.0\n"

"""`pullback run`, with plain Python as the oracle."""

import os
import re
import subprocess
import sys
import textwrap
import venv

import pytest

RUN = ("-m", "pullback", "run")
WHICH = "import torch; print(torch.__spec__.name)"


@pytest.fixture
def python(tmp_path):
    """Runs the interpreter in a scratch folder, and returns its status, output and errors."""

    def run(*arguments, stdin="", **variables):
        options = {"cwd": tmp_path, "env": os.environ | variables, "input": stdin, "timeout": 60}
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, **options)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def run_source(python, tmp_path):
    def run(source):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        return python("-m", "pullback", "run", "program.py")

    return run


@pytest.mark.parametrize("program", [["app/__main__.py"], ["-m", "app"], ["app"]], ids=" ".join)
def test_a_program_sees_its_arguments_and_fails_as_under_python(python, tmp_path, program):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(
        "import atexit, sys\n"
        "print(sys.argv, sys.path[0], __name__, __file__, __package__, sorted(globals()))\n"
        "atexit.register(lambda: print(vars(sys.modules['__main__']) is globals()))\n"
        "1 / 0\n"
    )
    arguments = [*program, "--help", "-m", "x"]
    assert python("-m", "pullback", "run", *arguments) == python(*arguments)


@pytest.mark.parametrize("source", ["raise SystemExit(7)", "raise SystemExit('why')", "raise KeyboardInterrupt", "def"])
def test_a_program_ends_as_under_python(python, run_source, source):
    assert run_source(source) == python("program.py")


def test_torch_names_the_very_same_modules(run_source):
    status, output, errors = run_source("""
        import importlib.util, sys
        import torch.nn.functional as F, torch.autograd.gradcheck, torch.utils.checkpoint
        import pullback
        assert torch is pullback and F is pullback.nn.functional and callable(torch.autograd.gradcheck)
        assert sys.modules["torch.utils.checkpoint"].__spec__.name == "pullback.utils.checkpoint"
        assert importlib.util.find_spec("torch.absent") is None
        print("aliased")
        import torch.absent
    """)
    assert (status, output) == (1, "aliased\n"), errors
    assert "ModuleNotFoundError: No module named 'torch.absent': this is Pullback" in errors


def test_child_interpreters_inherit_the_alias(run_source):
    result = run_source("""
        import multiprocessing, torch

        def report(*methods):
            print(torch.__spec__.name, torch.__name__, flush=True)
            if methods:
                child = multiprocessing.get_context(methods[0]).Process(target=report, args=methods[1:])
                child.start()
                child.join()

        if __name__ == "__main__":
            report("spawn", "forkserver")
    """)
    assert result == (0, "pullback torch\n" * 3, "")


def test_a_subprocess_gets_pullback_only_when_it_asks_for_torch(run_source):
    result = run_source("""
        import subprocess, sys
        subprocess.run([sys.executable, "-c", '\''
        import importlib.metadata, importlib.util, sys
        assert importlib.util.find_spec("torch") and importlib.metadata.entry_points() and "pullback" not in sys.modules
        print("+pullback." in importlib.metadata.version("torch"))
        from torch.nn import functional
        import functorch, pullback, torch
        print(torch is pullback, functional is pullback.nn.functional)
        '\''])
    """)
    assert result == (0, "True\nTrue True\n", "")


def test_a_subprocess_can_ask_for_pytorch(python):
    pytest.importorskip("torch")
    probe = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    assert python(*RUN, "env", "PULLBACK_AS_TORCH=0", sys.executable, "-c", probe) == python("-c", probe)


def test_a_python_without_pullback_does_not_fall_back_on_pytorch(python, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    (tmp_path / "torch.py").touch()
    status, _, errors = python(*RUN, "other/bin/python", "-c", "import torch", PYTHONPATH="")
    assert status == 1 and "other/bin/python does not have Pullback" in errors


@pytest.mark.parametrize("has_own", [False, True])
def test_a_subprocess_starts_as_it_would_have(python, tmp_path, has_own):
    (tmp_path / "own").mkdir()
    if has_own:
        (tmp_path / "own/sitecustomize.py").write_text("import sys; sys.runs = getattr(sys, 'runs', 0) + 1")
    probe = "import sys; print(sys.path, getattr(sys, 'runs', 0), sys.modules.get('sitecustomize'))"
    own = str(tmp_path / "own")
    assert python(*RUN, sys.executable, *RUN, sys.executable, "-c", probe, PYTHONPATH=own) == python(
        "-c", probe, PYTHONPATH=own
    )


def test_code_runs_as_under_python(python):
    arguments = ["-c", "import sys; print(sys.argv, repr(sys.path[0]), __name__); sys.exit(3)", "-m", "x"]
    assert python(*RUN, *arguments) == python(*arguments)
    assert python(*RUN, "-c", WHICH) == (0, "pullback\n", "")


def test_without_a_program_python_reads_its_input(python):
    assert python(*RUN, stdin=WHICH) == (0, "pullback\n", "")


def test_a_command_runs_from_the_path_or_by_its_file(python, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "tool").mkdir()  # A checkout of the same name is no program.
    (tmp_path / "bin/tool").write_text(f'#!/bin/sh\n"{sys.executable}" -c "{WHICH}"\nexit $1\n')
    (tmp_path / "bin/tool").chmod(0o755)
    assert python(*RUN, "tool", "5", PATH=f"{tmp_path}/bin") == (5, "pullback\n", "")
    assert python(*RUN, "bin/tool", "6") == (6, "pullback\n", "")
    status, _, errors = python(*RUN, "absent")
    assert status == 2 and "the PATH has no command absent" in errors


def test_importing_pullback_aliases_nothing(python):
    assert python("-c", "import pullback, sys; print('torch' in sys.modules)") == (0, "False\n", "")


def test_torchruns_options_for_logs_are_ignored_with_a_warning(python, tmp_path):
    (tmp_path / "-odd.py").write_text("import sys; print(sys.argv)")
    options = "--log_dir logs -r3 -t 3 --local-ranks-filter=0 --run-path --standalone --role trainer --"
    status, output, errors = python("-m", "pullback", "run", *options.split(), "-odd.py", "--", "-t")
    assert (status, output) == (0, "['-odd.py', '--', '-t']\n")
    assert errors.startswith("pullback: ignoring --log-dir, --redirects, --tee, --local-ranks-filter: ")


def test_options_may_follow_the_module_flag(python, tmp_path):
    (tmp_path / "app.py").write_text("import os, sys; os.write(1, sys.argv[1].encode())")
    assert python("-m", "pullback", "run", "-m", "--nproc-per-node", "2", "app", "x") == (0, "xx", "")


def test_torchruns_unsupported_option_is_refused_as_such(python):
    status, _, errors = python("-m", "pullback", "run", "--virtual_local_rank", "program.py")
    assert status == 2 and "does not support torchrun's --virtual_local_rank: " in errors


@pytest.mark.parametrize("launcher", [RUN, (*RUN, "-m", "torch.distributed.run")], ids=["run", "torchrun"])
def test_a_program_that_fails_is_restarted_as_often_as_allowed(python, tmp_path, launcher):
    (tmp_path / "program.py").write_text(
        "import os; print(n := os.environ['TORCHELASTIC_RESTART_COUNT']); exit(n < '1')"
    )
    status, output, errors = python(*launcher, "--max-restarts", "3", "program.py")
    assert (status, output, errors) == (0, "0\n1\n", "pullback: rank 0 has failed with status 1; restart 1 of 3\n")
    assert python(*launcher, "--nproc-per-node=1", "--max_restarts=0", "program.py")[:2] == (1, "0\n")
    assert python(*launcher, "--max-restarts", "-1", "program.py")[:2] == (2, "")


def test_restarts_that_a_library_sets_on_torchruns_options_are_honoured(run_source):
    status, output, _ = run_source("""
        from torch.distributed import run
        options = run.parse_args(["--no-python", "sh", "-c", "echo ran; false"])
        options.max_restarts = 2
        run.run(options)
    """)
    assert (status, output) == (1, "ran\n" * 3)


def test_the_help_names_every_option_of_torchruns(python):
    def options(text):
        return {name.replace("_", "-") for name in re.findall(r"--[a-z][\w-]+", text)}

    pytest.importorskip("torch")
    usage = python("-m", "torch.distributed.run", "--help")[1].partition("\n\n")[0]
    assert set() < options(usage) <= options(python("-m", "pullback", "run", "--help")[1])

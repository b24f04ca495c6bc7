"""A name without a leading underscore is a promise, so each is PyTorch's or listed here, and says what it does."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

import pullback
from pullback.distributions import TransformedDistribution

PACKAGE = Path(pullback.__file__).parent
ADDITIONS = {
    "pullback": {"explain", "release_cached_memory"},
    "pullback.autograd.graph": {"to_dot"},
    "pullback.compiler": {"Explanation", "explain"},
    "pullback.random": {"get_engine", "set_engine"},
    "pullback.nn.functional": {"geglu", "rotary_embedding", "swiglu"},
    "pullback.distributed.pipelining.schedules": {
        "ScheduleAutomatic",
        "ScheduleFromCSV",
        "ScheduleZBH1",
        "ScheduleZBH2",
    },
}
ADDED_MODULES = {"pullback.nn.packed"}
ADDED_MEMBERS = {"PipelineSchedule.save_timeline", "PipelineSchedule.step_times"}
# On the instances of the class, or on a related class.
MEMBERS_THAT_PYTORCH_HAS_ELSEWHERE = {
    "FunctionCtx.needs_input_grad",
    *("FunctionCtx.saved_tensors", "UntypedStorage.dtype", "_Conv.transposed", "_ConvTransposeNd.transposed"),
    *("Transform.codomain", "Transform.domain", "_Relaxed.param_shape", "_Trials.param_shape"),
    *("UninitializedTensorMixin.data", "UninitializedTensorMixin.dim", "UninitializedTensorMixin.numel"),
    "SobolEngine.num_generated",
    *(f"UntypedStorage.{name}" for name in ("clone", "cpu", "share_memory_", "size", "tolist", "untyped")),
    *("profile.events", "profile.start", "profile.step", "profile.stop"),
}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = sorted(name for name in map(module_name, PACKAGE.rglob("*.py")) if "._" not in name)
PYTORCHS_MODULES = [name for name in MODULES if name not in ADDED_MODULES]


def offered_by(module):
    """What it defines or exports, which leaves out what it imports for its own use."""
    if module is pullback:
        return set(vars(module))
    names = set(vars(module).get("__all__", ()))
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names |= {
                each.id
                for each in ast.walk(statement)
                if isinstance(getattr(each, "ctx", None), ast.Store) and isinstance(each, ast.Name)
            }
    return names & vars(module).keys()


def public(names):
    return {name for name in names if not name.startswith("_")}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_modules_offer_only_pytorchs_names_and_the_listed_additions():
    additions = {}
    for name in PYTORCHS_MODULES:
        # PyTorch may keep a name in another module of the same package.
        parts = ["torch", *name.split(".")[1:]]
        theirs = [importlib.import_module(".".join(parts[: i + 1])) for i in range(len(parts))]
        ours = public(offered_by(importlib.import_module(name)))
        if extra := {each for each in ours if not any(hasattr(module, each) for module in theirs)}:
            additions[name] = extra
    assert additions == ADDITIONS


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_classes_have_only_pytorchs_members_and_the_listed_additions():
    additions = set()
    for name in PYTORCHS_MODULES:
        ours, theirs = importlib.import_module(name), importlib.import_module(name.replace("pullback", "torch", 1))
        for each in public(offered_by(ours)):
            kind, counterpart = vars(ours)[each], getattr(theirs, each, None)
            if inspect.isclass(kind) and inspect.isclass(counterpart) and counterpart.__module__.startswith("torch"):
                for member in public(dir(kind)) - set(dir(counterpart)):
                    owner = next(base for base in kind.__mro__ if member in vars(base))
                    if member in ("base_dist", "transforms") and issubclass(kind, TransformedDistribution):
                        continue  # PyTorch's instances have them.
                    additions.add(f"{owner.__name__}.{member}")
    assert additions == ADDED_MEMBERS | MEMBERS_THAT_PYTORCH_HAS_ELSEWHERE


def test_public_modules_classes_and_functions_have_docstrings():
    native = [*vars(pullback._C).values(), *vars(pullback._C._distributed).values()]

    def lacks_one(value):
        written_in_python = inspect.isclass(value) or inspect.isfunction(value)
        home = getattr(value, "__module__", None) or ""
        return written_in_python and home.startswith("pullback") and value not in native and not value.__doc__

    missing = []
    for module in map(importlib.import_module, MODULES):
        is_package = hasattr(module, "__path__") and "__all__" not in vars(module)
        names = public(vars(module) if is_package else offered_by(module))
        missing += [f"{module.__name__}.{name}" for name in names if lacks_one(vars(module)[name])]
        if not module.__doc__:
            missing.append(module.__name__)
    assert missing == []

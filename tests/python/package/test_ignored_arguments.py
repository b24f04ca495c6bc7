"""docs/ignored-arguments.md lists exactly those parameters of public functions that their code never reads."""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import pullback

PACKAGE = Path(pullback.__file__).parent
MANUAL = Path(__file__).parents[3] / "docs/ignored-arguments.md"
# Python itself chooses the arguments of the other special methods.
SPECIAL_METHODS = {"__init__", "__call__"}
# Libraries import these, although their names are private.
PRIVATE_MODULES = {"pullback._dynamo", "pullback.utils._pytree", "pullback.distributed.pipelining._backward"}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def unread_parameters(definition):
    """A function that only raises, is abstract, or whose body is `...`, gives no result and so ignores nothing."""
    if any("abstractmethod" in ast.unparse(each) for each in definition.decorator_list):
        return set()
    body = definition.body[1:] if ast.get_docstring(definition) else definition.body
    if body and (isinstance(body[0], ast.Raise) or ast.unparse(body[0]) == "..."):
        return set()
    statements = [node for statement in body for node in ast.walk(statement)]
    discarded = {
        id(name)
        for node in statements
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "_"
        for name in ast.walk(node.value)
    }
    names = (node for node in statements if isinstance(node, ast.Name) and id(node) not in discarded)
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)} - read - {"self", "cls"}


@functools.cache
def definitions_in(path):
    """By their first line, which is that of the first decorator."""
    nodes = (node for node in ast.walk(ast.parse(Path(path).read_text())) if isinstance(node, ast.FunctionDef))
    return {min(each.lineno for each in (node, *node.decorator_list)): node for node in nodes}


def definition_of(value):
    """None for what the package has not written in Python."""
    value = inspect.unwrap(value) if callable(value) or isinstance(value, classmethod) else value
    if isinstance(value, functools.partial | functools.partialmethod):
        return definition_of(value.func)
    code = getattr(getattr(value, "__func__", value), "__code__", None)
    if not inspect.iscode(code) or not Path(code.co_filename).is_relative_to(PACKAGE):
        return None
    return definitions_in(code.co_filename).get(code.co_firstlineno)


def public_functions():
    """Each with one of its names."""
    paths = (path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py"))
    modules = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    for module in sorted({name for name in modules if "._" not in name} | PRIVATE_MODULES):
        for name, value in list(vars(importlib.import_module(module)).items()):
            if name.startswith("_"):
                continue
            if not inspect.isclass(value):
                yield f"{module}.{name}", value
                continue
            for member in dir(value):
                if member in SPECIAL_METHODS or not member.startswith("_"):
                    yield f"{module}.{name}.{member}", inspect.getattr_static(value, member, None)


def resolve(name):
    """The last word is an attribute, since a function may hide a module of the same name."""
    owner, _, last = f"pullback.{name}".rpartition(".")
    return getattr(pkgutil.resolve_name(owner), last)


def rows():
    """The functions and the parameters that each row names. A class stands for its constructor."""
    for line in MANUAL.read_text().splitlines():
        if line.startswith("| `"):
            functions, parameters, reason = line.strip("| ").split(" | ")
            assert reason
            values = {name: resolve(name) for name in re.findall("`(.+?)`", functions)}
            definitions = {
                name: definition_of(value.__init__ if inspect.isclass(value) else value)
                for name, value in values.items()
            }
            yield definitions, set(re.findall(r"`\**(\w+)`", parameters))


def test_the_scan_sees_through_the_ways_of_discarding_a_parameter():
    source = "def f(self, used, plain, deleted, _hidden, assigned, *args, **kwargs): del deleted; _ = assigned; used()"
    assert unread_parameters(ast.parse(source).body[0]) == {"plain", "deleted", "_hidden", "assigned", "args", "kwargs"}


def test_every_parameter_that_is_never_read_is_listed():
    listed = {(each, name) for functions, names in rows() for each in functions.values() for name in names}
    missing = {}
    for name, value in public_functions():
        if definition := definition_of(value):
            unlisted = {each for each in unread_parameters(definition) if (definition, each) not in listed}
            if unlisted:
                missing.setdefault(definition, f"{name}: {sorted(unlisted)}")
    assert not missing, "honour, refuse or list these:\n" + "\n".join(missing.values())


def test_no_row_lists_what_is_read_or_gone():
    for functions, names in rows():
        unread = {name: unread_parameters(definition) for name, definition in functions.items()}
        assert all(each & names for each in unread.values()), unread
        assert names <= set().union(*unread.values()), unread


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: pullback.autograd.forward_ad.unpack_dual(x, level=1), RuntimeError, "level=1"),
        (lambda x: pullback._dynamo.mark_dynamic(x, 0, max=2), RuntimeError, "size 3"),
        (lambda x: x.__dlpack__(stream=5), AssertionError, "no streams"),
        (lambda x: pullback.compiler.set_stance(force_backend=print), NotImplementedError, "force_backend"),
        (lambda x: pullback.multiprocessing.set_sharing_strategy("file"), AssertionError, "file_system"),
        (lambda x: pullback.optim.swa_utils.update_bn([x], pullback.nn.BatchNorm1d(3), "cuda"), RuntimeError, "cuda"),
        (lambda x: pullback.autograd.profiler.profile(record_shape=True), TypeError, "record_shape"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(pullback.ones(3))

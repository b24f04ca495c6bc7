"""Checks that the modules of a Python package import each other without a cycle: `check_imports.py python/pullback`.

A module depends on:

- every module that it imports, at its top or inside a function;
- every module that it names by a literal in `import_module("...")` or `sys.modules["..."]`;
- a package from whose `__init__.py` it takes a name, even its own parent package;
- the packages above each of those modules, because Python runs their `__init__.py` first. The module's own parent
  packages are left out here, as they have always begun to run before it does.

Two things are not counted. Imports under `if TYPE_CHECKING:` never run. A module whose name is computed at run time
cannot be seen: the package does that only to find what a program or a stored pickle asks for by name.
"""

import ast
import graphlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path


def running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all that it contains, except for what only a type checker reads."""
    yield node
    if isinstance(node, ast.If) and ast.unparse(node.test).rpartition(".")[2] == "TYPE_CHECKING":
        children: list[ast.AST] = [*node.orelse]
    else:
        children = [*ast.iter_child_nodes(node)]
    for child in children:
        yield from running_nodes(child)


def named_modules(file: Path, package: str, modules: set[str]) -> Iterator[str]:
    """The absolute names of the modules that a file of `package` asks for."""
    for node in running_nodes(ast.parse(file.read_text())):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                source = importlib.util.resolve_name("." * (level or 0) + (module or ""), package)
                yield from (full if (full := f"{source}.{alias.name}") in modules else source for alias in names)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith("import_module"):
                    yield importlib.util.resolve_name(name, package)
            case ast.Subscript(value=ast.Attribute(attr="modules"), slice=ast.Constant(value=str(name))):
                yield name


def packages_above(module: str) -> set[str]:
    return {module.rsplit(".", levels)[0] for levels in range(1, module.count(".") + 1)}


def import_graph(root: Path) -> dict[str, set[str]]:
    def dotted(path: Path) -> str:
        return ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")

    # A stub stands for a compiled module, which can be imported and imports nothing.
    modules = {dotted(file) for file in root.rglob("*") if file.suffix in (".py", ".pyi")}
    graph = {}
    for file in sorted(root.rglob("*.py")):
        module = dotted(file)
        named = set(named_modules(file, dotted(file.parent), modules)) & modules
        above = {package for name in named for package in packages_above(name)} - packages_above(module)
        graph[module] = (named | above) - {module}
    return graph


if __name__ == "__main__":
    if not (imports := import_graph(Path(sys.argv[1]).resolve())):
        sys.exit(f"{sys.argv[1]} holds no Python module, so nothing was checked")
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        sys.exit("import cycle: " + " imports ".join(reversed(error.args[1])))

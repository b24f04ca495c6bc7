"""What the compiler does with a call."""

from collections.abc import Callable
from typing import Any

from .. import _C
from .._compiled import CompiledFunction, Settings
from ..export._signature import tensors_in
from ._module import CompiledModule


class Explanation:
    """`str` gives a summary, then each graph after each pass, then its kernels.

    Each of `graphs` has `is_backward`, `op_count`, `break_reason`, `recompilation`, `line`, `stages`, `saved`,
    `saved_bytes`, `recomputed` and `kernels`.
    """

    def __init__(self, native: Any) -> None:
        self._native = native
        self.graphs = native.graphs
        forward = [graph for graph in self.graphs if not graph.is_backward]
        self.graph_count = len(forward)
        self.op_count = sum(graph.op_count for graph in forward)
        self.break_reasons = [f"{graph.line}: {graph.break_reason}" for graph in forward if graph.break_reason]
        self.graph_break_count = len(self.break_reasons)
        self.saved_bytes = sum(graph.saved_bytes for graph in forward)

    def summary(self) -> str:
        """The graphs, why they were compiled and why they break, and what they save and recompute."""
        return self._native.summary()

    def to_dot(self) -> str:
        """Graphviz text of the forward and backward graphs. Saved values are filled, and recomputed ones dashed."""
        return self._native.dot

    def __str__(self) -> str:
        return self._native.text()


def explain(function: Callable[..., Any], **keywords: Any) -> Callable[..., Explanation]:
    """Returns a function that makes the call, and then a backward pass from its results that changes no `grad`.

    It takes the keywords of `compile`, or else those of an already compiled function. It remembers its calls, so it
    can say why a later one is compiled again.
    """
    compiled = function._compiled if isinstance(function, CompiledModule) else function
    settings = Settings(**keywords)
    if isinstance(compiled, CompiledFunction):
        function, settings = compiled._function, settings if keywords else compiled._settings
    compiler = _C._compiler.ExplainingCompiler(settings.native())

    def explained(*args: Any, **kwargs: Any) -> Explanation:
        return Explanation(compiler.explain(lambda: tensors_in(function(*args, **kwargs))))

    return explained

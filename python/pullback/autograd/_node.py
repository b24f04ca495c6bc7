"""The nodes of a backward graph, as Python objects."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _C
from ..utils.hooks import RemovableHandle, _NativeHandle


class Node:
    """Turns the gradients of an op's results into those of its arguments. Its class is named after the op."""

    def __init__(self, edge: Any) -> None:
        self._edge = edge

    def name(self) -> str:
        return self._edge.name()

    @property
    def next_functions(self) -> tuple[tuple["Node | None", int], ...]:
        """For each argument, the node that takes its gradient and the number of that node's output."""
        return tuple((None, 0) if edge is None else (node_of(edge), edge.index) for edge in self._edge.next_edges())

    def register_prehook(self, fn: Callable[[Any], Any]) -> RemovableHandle:
        """Calls `fn(grad_outputs)` before the node runs. It may return replacements."""
        return _NativeHandle(self._edge.add_hook(_C._Moment.before_node, lambda received, _: fn(received)))

    def register_hook(self, fn: Callable[[Any, Any], Any]) -> RemovableHandle:
        """Calls `fn(grad_inputs, grad_outputs)` after the node has run. It may replace the former."""
        return _NativeHandle(self._edge.add_hook(_C._Moment.after_node, fn))

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dictionary for the user's own notes, which lives as long as the node."""
        return self._edge.metadata()

    def _sequence_nr(self) -> int:
        return self._edge.sequence()

    def _positions_of_saved(self) -> dict[str, int]:
        return {f"_saved_{'self' if name == 'input' else name}": place for name, place in self._edge.saved_names()}

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._positions_of_saved()]

    def __getattr__(self, name: str) -> Any:
        """A leaf's node has the leaf as its `variable`, and a custom function's has the attributes of its context.

        An op's node has its arguments and the results that it has saved, such as `_saved_self` and `_saved_result`.
        """
        if name.startswith("_saved_") and (position := self._positions_of_saved().get(name)) is not None:
            return self._edge.saved_value(position)
        if name == "variable" and (leaf := self._edge.leaf()) is not None:
            return leaf
        if (context := self._edge.context()) is not None:
            return tuple(self._edge.saved_tensors()) if name == "saved_tensors" else getattr(context, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class GradientEdge(NamedTuple):
    """Stands for a value in a backward pass without keeping its tensor alive."""

    node: Node
    output_nr: int


_nodes: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()


@functools.cache
def _node_class(name: str) -> type[Node]:
    return type(name.rpartition("::")[2], (Node,), {})


def node_of(edge: Any) -> Node:
    """The one object for the node of a native edge."""
    node = _nodes.get(edge.sequence())
    if node is None:
        node = _nodes[edge.sequence()] = _node_class(edge.name())(edge)
    return node

"""A program as nodes, in the form in which PyTorch shows one. Changing them does not change the program."""

import operator
from dataclasses import dataclass, field
from typing import Any

from ._listing import Call, Listing, Value
from ._runner import Runner
from ._signature import Signature


@dataclass(eq=False, repr=False)
class Node:
    """`meta["val"]` has the `shape` and `dtype` of its result.

    For a call, `meta["nn_module_stack"]` has the path and class of each module that it lies in, the outermost first.
    """

    name: str
    op: str
    """One of "placeholder", "call_function" and "output"."""
    target: Any
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.name


class Graph:
    def __init__(self, native: Any) -> None:
        listing = Listing(native)
        self.nodes: list[Node] = []
        self._text: str = native.text()
        self._classes = Signature.of(native).classes
        self._holders: dict[Value, Any] = dict(listing.numbers)
        for value, stored in listing.stored.items():
            self._add(value, Node(value.name, "placeholder", stored.name, meta={"val": value}))
        for value in listing.inputs:
            self._add(value, Node(value.name, "placeholder", value.name, meta={"val": value}))
        for call in listing.calls:
            self._add_call(call)
        self.nodes.append(Node("output", "output", "output", (tuple(self._argument(listing.outputs)),)))

    def __str__(self) -> str:
        return self._text

    def _add(self, value: Value, node: Node) -> None:
        self._holders[value] = node
        self.nodes.append(node)

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self._argument(each) for each in argument]
        return self._holders[argument] if isinstance(argument, Value) else argument

    def _add_call(self, call: Call) -> None:
        steps = call.module_path.split(".")
        paths = (".".join(steps[:count]) for count in range(len(steps) + 1))
        stack = {path: (path, self._classes[path]) for path in paths if path in self._classes}

        def node(name: str, target: Any, args: tuple[Any, ...], result: Any) -> Node:
            return Node(name, "call_function", target, args, meta={"val": result, "nn_module_stack": stack})

        args = tuple(map(self._argument, call.arguments.values()))
        target, unnamed = f"aten.{call.public_name}.default", f"{call.public_name}{len(self.nodes)}"
        if call.in_place:
            self._add(call.operands[0], node(unnamed, target, args, call.operands[0]))
        elif len(call.results) == 1 and (result := call.results[0]):
            self._add(result, node(result.name, target, args, result))
        else:
            self.nodes.append(whole := node(unnamed, target, args, tuple(call.results)))
            for i, each in enumerate(call.results):
                if each is not None:
                    self._add(each, node(each.name, operator.getitem, (whole, i), each))


class GraphModule(Runner):
    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self.graph = Graph(native)

    def print_readable(self, print_output: bool = True) -> str:
        if print_output:
            print(self.graph)
        return str(self.graph)

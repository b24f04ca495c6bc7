"""A program as nodes, in the form in which PyTorch shows one. Changing them does not change the program."""

import operator
from dataclasses import dataclass, field
from typing import Any

from ._listing import Call, Listing, Value


@dataclass(eq=False, repr=False)
class Node:
    """`meta["val"]` has the `shape` and `dtype` of its result, and `meta["module_path"]` says which module made it."""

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
        def node(name: str, target: Any, args: tuple[Any, ...], result: Any) -> Node:
            return Node(name, "call_function", target, args, meta={"val": result, "module_path": call.module_path})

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

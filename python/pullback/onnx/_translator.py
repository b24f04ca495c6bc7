"""Walks a program's calls, and has each translated.

ONNX has neither views nor writes. So only tensors that own memory have a wire, which a write replaces. A view is
translated when it is read, from the wire that its owner has then. To write through a view, the positions of the owner's
elements are put through the same view ops, and the new elements are scattered to those positions.
"""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _dtypes
from ..export._listing import Call, Listing, Value
from ..export._sizes import Symbol
from ._builder import Builder, UntranslatableError, Wire
from ._translations import TRANSLATIONS
from .errors import UnsupportedOperatorError

_RESHAPES = {"_alias", "_view", "detach"}


def described(call: Call) -> str:
    return f"'{call.public_name}'" + (f" (in the module '{call.module_path}')" if call.module_path else "")


class Translator:
    def __init__(self, listing: Listing, graph: Builder) -> None:
        self._listing, self._graph = listing, graph
        self._views = {result: call for call in listing.calls if call.is_view for result in call.results if result}
        self._wires: dict[Value, Wire | None] = {}
        self._viewed: dict[tuple[Call, str], list[Wire | None]] = {}

    def translate(self, inputs: Sequence[Wire]) -> list[Wire]:
        """The wires of the outputs."""
        listing, graph = self._listing, self._graph
        calls = self._needed_calls()
        self._check_translatable(calls)
        self._wires |= zip(listing.inputs, inputs, strict=True)
        self._wires |= {value: graph.weight(stored.name, stored.tensor) for value, stored in listing.stored.items()}
        for value, wire in zip(listing.inputs, inputs, strict=True):
            for axis, size in enumerate(value.shape):
                if isinstance(size, Symbol) and size not in graph.symbols:
                    graph.symbols[size] = graph.node("Shape", [wire], _dtypes.int64).slice(0, axis, axis + 1)
        for call in calls:
            arguments = [self._argument(each) for each in call.arguments.values()]
            if call.in_place:
                (written,) = self._run(call, arguments, call.operands[:1])
                assert written is not None
                self._write(call, call.operands[0], written)
            else:
                results = zip(call.results, self._run(call, arguments, call.results), strict=True)
                self._wires |= {value: wire for value, wire in results if value}
        self._warn_of_state()
        return [self._read(value) for value in listing.outputs]

    def _owner(self, value: Value) -> Value:
        while value in self._views:
            value = self._views[value].operands[0]
        return value

    def _needed_calls(self) -> list[Call]:
        """Those that are no views, and on which an output depends. The rest may well have no translation."""
        needed, calls = set(map(self._owner, self._listing.outputs)), []
        for call in reversed(self._listing.calls):
            written = [self._owner(call.operands[0])] if call.in_place else call.results
            if not call.is_view and (not written or not needed.isdisjoint(written)):
                needed.update(map(self._owner, call.operands))
                calls.append(call)
        return calls[::-1]

    def _check_translatable(self, calls: list[Call]) -> None:
        missing = {call.op: call for call in reversed(calls) if call.op not in TRANSLATIONS}
        if missing:
            names = ", ".join(map(described, reversed(missing.values())))
            raise UnsupportedOperatorError(f"onnx.export: there is no translation of {names}")

    def _warn_of_state(self) -> None:
        written = {self._owner(call.operands[0]) for call in self._listing.calls if call.in_place}
        if kept := [stored.name for value, stored in self._listing.stored.items() if value in written]:
            warnings.warn(
                f"onnx.export: the model writes to {kept}, but ONNX keeps no state between runs", stacklevel=5
            )

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self._argument(each) for each in argument]
        return self._read(argument) if isinstance(argument, Value) else argument

    @contextlib.contextmanager
    def _translating(self, call: Call) -> Iterator[None]:
        self._graph.scope = call.module_path
        try:
            yield
        except UntranslatableError as error:
            raise UnsupportedOperatorError(f"onnx.export: {described(call)} {error}") from None

    def _run(self, call: Call, arguments: list[Any], results: Sequence[Value | None]) -> list[Wire | None]:
        """A wire for each result. Those that only serve the backward pass may have none."""
        with self._translating(call):
            if call.op not in TRANSLATIONS:
                raise UntranslatableError("has no translation")
            if any(value and value.dtype.is_complex for value in (*call.operands, *results)):
                raise UntranslatableError("has complex numbers, on which ONNX cannot compute")
            self._graph.result = next(filter(None, results))
            self._graph.operand_dtype = call.operand_dtype or self._graph.result.dtype
            made = TRANSLATIONS[call.op](self._graph, *arguments)
            wires = [made] if isinstance(made, Wire) else made
            wires += [None] * (len(results) - len(wires))
            return [
                (wire if call.is_view else wire.to(value.dtype)).with_shape(value.shape) if wire and value else None
                for wire, value in zip(wires, results, strict=True)
            ]

    def _read(self, value: Value) -> Wire:
        owner = self._owner(value)
        if owner in self._listing.numbers:
            number = self._listing.numbers[owner]
            # A complex number needs no value, as `_run` refuses the call.
            self._wires[owner] = self._graph.constant(
                number.real if owner.dtype.is_complex else number, owner.dtype.to_real()
            )
        wire = self._wires[owner]
        if wire is None:
            raise UnsupportedOperatorError("onnx.export: the model reads what an op keeps for its backward pass")
        return self._through_views(value, wire)

    def _through_views(self, value: Value, owner: Wire) -> Wire:
        """Applies the views that lead to `value` to a wire of its owner's shape."""
        if (call := self._views.get(value)) is None:
            return owner
        source = call.operands[0]
        if call.op == "_as_strided":  # Its strides and offset refer to the memory, whatever view it is taken of.
            source = self._owner(source)
            if not source.is_contiguous or source in self._listing.stored:
                raise UnsupportedOperatorError(f"onnx.export: {described(call)} needs a contiguous, computed operand")
        wire = self._through_views(source, owner)
        if (call, wire.name) not in self._viewed:
            self._viewed[call, wire.name] = self._run(call, [wire, *list(call.arguments.values())[1:]], call.results)
        result = self._viewed[call, wire.name][call.results.index(value)]
        assert result is not None
        return result

    def _write(self, call: Call, target: Value, elements: Wire) -> None:
        while target in self._views and self._views[target].op in _RESHAPES:
            target = self._views[target].operands[0]
        owner = self._owner(target)
        with self._translating(call):
            if target is not owner:
                count, written = [math.prod(owner.shape)], [math.prod(target.shape)]
                positions = self._through_views(target, self._graph.arange(*count).reshape(owner.shape))
                flat = self._read(owner).reshape(count)
                elements = flat.apply("ScatterElements", positions.reshape(written), elements.reshape(written))
            self._wires[owner] = elements.reshape(owner.shape)

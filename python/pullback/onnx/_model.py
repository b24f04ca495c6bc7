"""An ONNX model whose weights are still Pullback's tensors, and its files."""

import contextlib
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import onnx

from .. import _C
from .._tensor import Tensor
from ..export._listing import Listing, Value
from ..serialization._files import replacing
from ._builder import Builder, Wire, bytes_of, element_type
from ._translations import TRANSLATIONS, is_translated
from ._translator import Translator

OLDEST_OPSET = 11
# A protocol buffer holds less than 2 GiB, and the graph needs some of that.
_MOST_BYTES_INLINE = 2**31 - 2**26
_FEWEST_BYTES_EXTERNAL = 1024
# Runtimes can map a weight into memory if it starts at a multiple of this.
_ALIGNMENT = 2**16


def _translatable_listing(native: Any) -> Listing:
    """Decomposes the fused ops that have no translation. That must not fix a size which the user has named."""
    listing = Listing(native)
    fused = {call.op for call in listing.calls if call.is_fused and not is_translated(call)}
    if not fused:
        return listing
    expanded = Listing(native.with_fused_ops_expanded(set(TRANSLATIONS) - fused))
    free = {each.name for each in expanded.symbols}
    for size in listing.symbols:
        if size.name not in free and not re.fullmatch(r"input\d+_axis-?\d+", size.name):
            ops = " or ".join(sorted(op.removeprefix("_") for op in fused))
            raise RuntimeError(f"onnx.export: {ops} needs {size.name!r} to be fixed; do not make that size dynamic")
    return expanded


class Model:
    def __init__(
        self,
        native: Any,
        opset: int,
        input_names: Sequence[str],
        output_names: Sequence[str],
        output_axes: Mapping[str, Mapping[int, str]],
        folds_weights: bool,
    ) -> None:
        """`output_axes` has the names that the user has given to axes of outputs."""
        newest = onnx.defs.onnx_opset_version()
        if not OLDEST_OPSET <= opset <= newest:
            raise ValueError(f"onnx.export: opset_version must be from {OLDEST_OPSET} to {newest}, got {opset}")
        self.listing = listing = _translatable_listing(native)
        graph = Builder(opset, [*input_names, *output_names], folds_weights)
        inputs = list(zip(input_names, listing.inputs, strict=True))
        results = Translator(listing, graph).translate([Wire(graph, name, x.dtype, x.shape) for name, x in inputs])
        nodes, used = _needed_for([each.name for each in results], graph.nodes)
        for result, name in zip(results, output_names, strict=True):
            nodes.append(onnx.helper.make_node("Identity", [result.name], [name]))
        outputs = zip(output_names, listing.outputs, strict=True)
        self._skeleton = onnx.helper.make_model_gen_version(
            onnx.helper.make_graph(
                nodes,
                "main_graph",
                [self._declared(name, value, {}) for name, value in inputs],
                [self._declared(name, value, output_axes.get(name, {})) for name, value in outputs],
            ),
            opset_imports=[onnx.helper.make_opsetid("", opset)],
            producer_name="pullback",
            producer_version=_C.__version__,
        )
        if listing.guards:
            self._skeleton.metadata_props.add(key="pullback.assumptions", value="\n".join(map(str, listing.guards)))
        self.weights = {name: tensor for name, tensor in graph.weights.items() if name in used}

    def _declared(self, name: str, value: Value, named_axes: Mapping[int, str]) -> onnx.ValueInfoProto:
        shape: list[int | str] = [size if isinstance(size, int) else str(size) for size in value.shape]
        for axis, label in named_axes.items():
            if not -len(shape) <= axis < len(shape):
                raise ValueError(f"onnx.export: dynamic_axes has axis {axis} of {name!r}, which has {len(shape)} axes")
            shape[axis] = label
        return onnx.helper.make_tensor_value_info(name, element_type(value.dtype), shape)

    def warn_of_limits(self, largest: Mapping[str, int]) -> None:
        """ONNX checks no guards. Those that fail when the sizes grow, up to the `largest`, get a warning."""
        trials = [
            {each: min(each.example * factor, largest.get(each.name, 2**40)) for each in self.listing.symbols}
            for factor in (2, 3, 2**16)
        ]
        limits = [
            str(guard)
            for guard in self.listing.guards
            if guard.comparison != "!=" and not all(map(guard.holds, trials[: 2 if guard.comparison == "==" else 3]))
        ]
        if limits:
            warnings.warn(f"onnx.export: the model is right only if {' and '.join(limits)}", stacklevel=3)

    @property
    def is_large(self) -> bool:
        return sum(each.nbytes for each in self.weights.values()) > _MOST_BYTES_INLINE

    def proto(self, stores_weights: bool = True, weights_are_inputs: bool = False, data: "_Data | None" = None) -> Any:
        if stores_weights and data is None and self.is_large:
            raise ValueError("onnx.export: weights of over 2 GB need a file of their own; save the model to a path")
        model = onnx.ModelProto()
        model.CopyFrom(self._skeleton)
        for name, weight in self.weights.items():
            kind = element_type(weight.dtype)
            if weights_are_inputs or not stores_weights:
                model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, weight.shape))
            if not stores_weights:
                continue
            stored = model.graph.initializer.add(name=name, data_type=kind, dims=weight.shape)
            if data is not None and weight.nbytes >= _FEWEST_BYTES_EXTERNAL:
                data.append(stored, weight)
            else:
                stored.raw_data = bytes(bytes_of(weight))
        return model

    def save(self, destination: Any, stores_weights: bool, weights_are_inputs: bool, external: bool | None) -> None:
        if not isinstance(destination, str | os.PathLike):
            destination.write(self.proto(stores_weights, weights_are_inputs).SerializeToString())
            return
        path = Path(destination)
        # Neither file is replaced until both have been written.
        with contextlib.ExitStack() as files:
            file, data = files.enter_context(replacing(path)), None
            if stores_weights and (external or self.is_large):
                data = _Data(f"{path.name}.data", files.enter_context(replacing(path.with_name(f"{path.name}.data"))))
            file.write(self.proto(stores_weights, weights_are_inputs, data).SerializeToString())
            file.flush()

    @contextlib.contextmanager
    def for_runtime(self) -> Iterator[str]:
        """The path of a temporary copy."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.onnx"), stores_weights=True, weights_are_inputs=False, external=None)
            yield str(path)


class _Data:
    """The file beside a model that holds its weights."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self._file, self._end = name, file, 0

    def append(self, stored: onnx.TensorProto, weight: Tensor) -> None:
        gap = -self._end % (_ALIGNMENT if weight.nbytes >= 16 * _ALIGNMENT else 64)
        self._file.write(bytes(gap))
        self._file.write(bytes_of(weight))
        stored.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": self._name, "offset": self._end + gap, "length": weight.nbytes}.items():
            stored.external_data.add(key=key, value=str(value))
        self._end += gap + weight.nbytes


def _needed_for(names: Sequence[str], nodes: Sequence[onnx.NodeProto]) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes on which the named values depend, and the names of all that they read."""
    used, kept = set(names), []
    for node in reversed(nodes):
        if not used.isdisjoint(node.output):
            used.update(node.input)
            kept.append(node)
    return kept[::-1], used

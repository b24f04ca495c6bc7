"""Loading a checkpoint that PyTorch wrote. `_pytorch_index` says what it holds, and `_pytorch_chunks` reads that."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ... import _dtypes
from ..._C import _distributed
from ..._C import ops as _ops
from ..._tensor import Tensor
from ...autograd import no_grad
from ..tensor import DTensor
from . import _optimizers
from ._pytorch_chunks import copy_chunk, read_value
from ._pytorch_index import Index, Location, Sizes, tile_exactly
from ._source import Source
from .metadata import BytesStorageMetadata, Metadata, TensorStorageMetadata

_IN_GROUP = re.compile(r"((?:.*\.)?param_groups)\.(0|[1-9][0-9]{0,8})\.(.+)")
# The arguments of `copy_chunk`.
_Copy = tuple[Location, str, Sizes, Sizes, Tensor]


class PyTorchSource(Source):
    is_pytorchs = True

    def __init__(self, folder: Path) -> None:
        self._folder, self._index = folder, Index(folder)
        self._values: dict[str, Any] = {}

    def metadata(self) -> Metadata:
        index = self._index
        metadata = Metadata({name: index.tensor(name) for name in sorted(index.tensor_names)}, index.planner_data)
        metadata.state_dict_metadata |= {name: BytesStorageMetadata() for name in sorted(index.value_names)}
        return metadata

    def _list_contents(self) -> _optimizers.Contents:
        aliases, replaced = self._settings_by_parameter
        names = {name: name for name in (self._index.tensor_names | self._index.value_names) - replaced} | aliases
        tensors = {}
        for name, stored in names.items():
            if stored in self._index.tensor_names:
                saved = self._tensor(stored, with_chunks=False)
                tensors[name] = _ops.empty(saved.size, dtype=saved.properties.dtype, device="meta")
        return _optimizers.Contents(tensors, names.keys() - tensors.keys())

    def has_value(self, name: str) -> bool:
        return self._stored_name(name) in self._index.value_names

    def value(self, name: str) -> Any:
        return self._stored_value(self._stored_name(name))

    def fill(self, tensors: Mapping[str, Tensor]) -> None:
        with no_grad():
            copies = [copy for name, target in tensors.items() for copy in self._copies(name, target)]
            for copy in sorted(copies, key=lambda copy: copy[0]):
                copy_chunk(*copy)

    @functools.cached_property
    def _settings_by_parameter(self) -> tuple[dict[str, str], set[str]]:
        """PyTorch stores an optimizer's settings by the position of their group, and Pullback by its parameters' names.

        Gives the stored name for each of Pullback's, and the stored names that those replace.
        """
        optimizers: dict[str, dict[int, dict[str, str]]] = {}
        for name in self._index.value_names | self._index.tensor_names:
            if found := _IN_GROUP.fullmatch(name):
                optimizers.setdefault(found[1], {}).setdefault(int(found[2]), {})[found[3]] = name
        aliases: dict[str, str] = {}
        replaced: set[str] = set()
        for prefix, stored in optimizers.items():
            if not all(names.get("params") in self._index.value_names for names in stored.values()):
                continue
            groups = [{"params": self._stored_value(names["params"])} for names in stored.values()]
            if _optimizers.are_groups(groups) and _optimizers.has_names(groups):
                for (position, names), group in zip(stored.items(), groups, strict=True):
                    replaced |= set(names.values())
                    for key in _optimizers.keys_of(group, position):
                        aliases |= {f"{prefix}.{key}.{rest}": at for rest, at in _optimizers.settings_of(names).items()}
        return aliases, replaced

    def _stored_name(self, name: str) -> str:
        return self._settings_by_parameter[0].get(name, name) if "param_groups." in name else name

    def _stored_value(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = read_value(self._index.location(name), name)
        return self._values[name]

    def _tensor(self, name: str, with_chunks: bool = True) -> TensorStorageMetadata:
        saved = self._index.tensor(name, with_chunks)
        if isinstance(dtype := saved.properties.dtype, _dtypes.unsupported_dtype):
            raise NotImplementedError(
                f"cannot load {name!r}, a tensor of {dtype}: Pullback does not support that dtype"
            )
        return saved

    def _copies(self, name: str, target: Tensor) -> Iterator[_Copy]:
        """One for each chunk of which this rank needs a part."""
        if (stored := self._stored_name(name)) not in self._index.tensor_names:
            raise ValueError(f"the checkpoint in {self._folder} has no tensor {name!r}")
        saved = self._tensor(stored)
        if saved.size != target.shape:
            raise ValueError(
                f"{name!r} has the shape {list(saved.size)} in the checkpoint, but {list(target.shape)} here"
            )
        if isinstance(target, DTensor) and any(each.is_partial() for each in target.placements):
            raise ValueError(f"{name!r} is partial, and cannot be loaded into")
        local, own = _distributed.own_part(target)
        boxes, shape = [], tuple(local.shape)
        for offsets, sizes in {(tuple(chunk.offsets), tuple(chunk.sizes)) for chunk in saved.chunks}:
            # Positions count from the start of this rank's part.
            starts = [a - b for a, b in zip(offsets, own, strict=True)]
            first = tuple(max(start, 0) for start in starts)
            end = tuple(min(start + n, size) for start, n, size in zip(starts, sizes, shape, strict=True))
            if all(a < b for a, b in zip(first, end, strict=True)):
                boxes.append((first, end))
                within = tuple(max(-start, 0) for start in starts)
                part = local[tuple(map(slice, first, end))]
                yield self._index.location(stored, offsets), name, sizes, within, part
        if local.numel() > 0 and not tile_exactly(boxes, shape):
            self._index.fail(f"the chunks of {name!r} overlap or leave a gap")

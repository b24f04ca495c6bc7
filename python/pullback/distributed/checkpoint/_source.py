"""What loading needs of a checkpoint, and how Pullback's own format provides it."""

import abc
import functools
import os
from collections.abc import Mapping
from typing import Any

from ..._C import _distributed
from ..._dtypes import Size
from ..._tensor import Tensor
from . import _values
from ._optimizers import Contents
from .metadata import BytesStorageMetadata, ChunkStorageMetadata, Metadata, TensorProperties, TensorStorageMetadata


class Source(abc.ABC):
    is_pytorchs = False

    @functools.cached_property
    def contents(self) -> Contents:
        return self._list_contents()

    @abc.abstractmethod
    def _list_contents(self) -> Contents: ...

    @abc.abstractmethod
    def metadata(self) -> Metadata: ...

    @abc.abstractmethod
    def has_value(self, name: str) -> bool: ...

    @abc.abstractmethod
    def value(self, name: str) -> Any: ...

    @abc.abstractmethod
    def fill(self, tensors: Mapping[str, Tensor]) -> None:
        """It changes nothing if a name is missing or a shape differs."""


class OwnSource(Source):
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = folder
        self._texts: dict[str, str] = _distributed.load_checkpoint(folder, [])

    def _list_contents(self) -> Contents:
        return Contents(dict(_distributed.checkpoint_tensors(self._folder)), self._texts)

    def metadata(self) -> Metadata:
        metadata = Metadata({name: BytesStorageMetadata() for name in self._texts})
        parts = _distributed.checkpoint_parts(self._folder)
        for name, tensor in _distributed.checkpoint_tensors(self._folder):
            chunks = [ChunkStorageMetadata(Size(offsets), Size(sizes)) for offsets, sizes in parts[name]]
            properties = TensorProperties(tensor.dtype)
            metadata.state_dict_metadata[name] = TensorStorageMetadata(properties, tensor.shape, chunks)
        return metadata

    def has_value(self, name: str) -> bool:
        return name in self._texts

    def value(self, name: str) -> Any:
        try:
            return _values.from_text(self._texts[name])
        except Exception as error:  # noqa: BLE001 - NumPy's parser alone raises half a dozen kinds.
            raise RuntimeError(f"the checkpoint in {self._folder} has a damaged value: {error!r}") from None

    def fill(self, tensors: Mapping[str, Tensor]) -> None:
        _distributed.load_checkpoint(self._folder, list(tensors.items()))

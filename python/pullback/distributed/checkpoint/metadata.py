"""The description of what a checkpoint holds."""

from dataclasses import dataclass, field
from typing import Any

from ... import _dtypes


@dataclass
class ChunkStorageMetadata:
    """The block of a tensor that one rank wrote."""

    offsets: _dtypes.Size
    sizes: _dtypes.Size


@dataclass
class TensorProperties:
    """What a saved tensor has besides its shape. Only the dtype is read from a checkpoint."""

    dtype: _dtypes.dtype = field(default_factory=lambda: _dtypes.float32)
    layout: _dtypes.layout = field(default=_dtypes.strided)
    requires_grad: bool = False
    memory_format: _dtypes.memory_format = field(default=_dtypes.contiguous_format)
    pin_memory: bool = False


@dataclass
class TensorStorageMetadata:
    """A saved tensor, with its global shape."""

    properties: TensorProperties
    size: _dtypes.Size
    chunks: list[ChunkStorageMetadata]


@dataclass
class BytesStorageMetadata:
    """A saved value that is not a tensor."""


@dataclass
class Metadata:
    """The entries of a checkpoint, by their dotted names."""

    state_dict_metadata: dict[str, TensorStorageMetadata | BytesStorageMetadata]
    planner_data: Any = None
    """In PyTorch's format, the keys and positions that lead to each entry in the nested state."""

"""Checkpoints of which every rank writes its own part, and which load under any mesh and number of ranks.

A state consists of tensors, `Stateful` objects and plain values, in nested dicts, lists and tuples. This package
flattens it to dotted names, and C++ writes the files. Plain values are stored as JSON, so loading runs no code. `load`
also reads PyTorch's format, with a restricted unpickler. `state_dict` gets and sets the state of models and optimizers.
It builds on `distributed.tensor`, `nn`, `optim` and `serialization`.
"""

from .filesystem import FileSystemReader, FileSystemWriter
from .metadata import BytesStorageMetadata, ChunkStorageMetadata, Metadata, TensorStorageMetadata
from .state_dict_loader import load
from .state_dict_saver import async_save, save

__all__ = [
    "BytesStorageMetadata",
    "ChunkStorageMetadata",
    "FileSystemReader",
    "FileSystemWriter",
    "Metadata",
    "TensorStorageMetadata",
    "async_save",
    "load",
    "save",
]

"""Turning samples into tensors."""

import copy
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from .... import _C, _dtypes
from ...._functions.creation import as_tensor, tensor
from ...._tensor import Tensor

# Matches the `str` of NumPy's dtypes for text and objects.
np_str_obj_array_pattern = re.compile("[OSU]")


def _like(original: Any, items: Any) -> Any:
    """A container of the kind of `original` where that can be made, and else `items`, a dictionary or a list."""
    if isinstance(original, tuple):
        return type(original)(*items) if hasattr(original, "_fields") else items
    try:
        if not isinstance(original, MutableMapping):
            return type(original)(items)
        made = copy.copy(original)
        made.update(items)
    except TypeError:
        return items
    return made


def _holds_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSU"


def default_convert(data: Any) -> Any:
    """Makes a tensor of each NumPy value within a sample."""
    if _holds_numbers(data):
        return as_tensor(data)
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like(data, [default_convert(item) for item in data])
    return data


def _stack_arrays(batch: Sequence[Any], **_: Any) -> Tensor:
    if not _holds_numbers(batch[0]):
        raise TypeError(f"default_collate: cannot make a tensor of an array of {batch[0].dtype}")
    if len(shapes := {np.shape(array) for array in batch}) > 1:
        raise RuntimeError(f"stack expects each tensor to be equal size, but got {sorted(shapes)}")
    return as_tensor(np.array(batch))


def collate_tensor_fn(batch: Sequence[Tensor], **_: Any) -> Tensor:
    return _C.ops.stack(list(batch))


default_collate_fn_map: dict[Any, Callable[..., Any]] = {
    Tensor: collate_tensor_fn,
    (str, bytes): lambda batch, **_: batch,
    (np.ndarray, np.number, np.bool_): _stack_arrays,
    float: lambda batch, **_: tensor(batch, dtype=_dtypes.float64),
    int: lambda batch, **_: tensor(batch),
}


def collate(batch: Sequence[Any], *, collate_fn_map: Mapping[Any, Callable[..., Any]] | None = None) -> Any:
    """Descends into the samples' containers, and joins their leaves with the function for their type."""
    first, functions = batch[0], collate_fn_map or {}
    for kind in (type(first),) if type(first) in functions else functions:
        if isinstance(first, kind):
            return functions[kind](batch, collate_fn_map=functions)
    if isinstance(first, Mapping):
        return _like(first, {key: collate([item[key] for item in batch], collate_fn_map=functions) for key in first})
    if isinstance(first, Sequence):
        if any(len(item) != len(first) for item in batch):
            raise RuntimeError("each element in list of batch should be of equal size")
        return _like(first, [collate(column, collate_fn_map=functions) for column in zip(*batch, strict=True)])
    raise TypeError(
        f"default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; found {type(first)}"
    )


def default_collate(batch: Sequence[Any]) -> Any:
    """One sample's structure, with the samples stacked along a new first axis of each tensor."""
    return collate(batch, collate_fn_map=default_collate_fn_map)

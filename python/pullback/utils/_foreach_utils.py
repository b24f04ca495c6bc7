"""What other libraries' optimizers use to batch their `_foreach_` calls."""

from collections.abc import Sequence
from typing import Any

from .._tensor import Tensor

_Groups = dict[tuple[Any, Any], tuple[list[list[Any]], list[int]]]


def _group_tensors_by_device_and_dtype(tensorlistlist: Sequence[Sequence[Any]], with_indices: bool = False) -> _Groups:
    """Splits parallel lists by the device and dtype of the first one's tensors. An empty list stays empty."""
    groups: _Groups = {}
    for i, tensor in enumerate(tensorlistlist[0]):
        lists, indices = groups.setdefault((tensor.device, tensor.dtype), ([[] for _ in tensorlistlist], []))
        for part, whole in zip(lists, tensorlistlist, strict=True):
            if whole:
                part.append(whole[i])
        if with_indices:
            indices.append(i)
    return groups


def _device_has_foreach_support(device: Any) -> bool:
    return bool(device.type == "cpu")


def _has_foreach_support(tensors: Sequence[Tensor | None], device: Any) -> bool:
    is_plain = (each is None or not hasattr(each, "__torch_dispatch__") for each in tensors)
    return _device_has_foreach_support(device) and all(is_plain)

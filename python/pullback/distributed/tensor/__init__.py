"""Tensors that are spread over a mesh of ranks.

A `DTensor` has the shape of the whole tensor, and one placement for each dim of its mesh: `Shard`, `Replicate` or
`Partial`. C++ works out the placements of each op's result and the communication that it needs, so no op is defined
here. This package builds on the process groups and `nn`.
"""

from ... import _pickled_names
from ..device_mesh import DeviceMesh, init_device_mesh
from ._dtensor import DTensor, distribute_module, distribute_tensor
from ._factories import empty, full, ones, rand, randn, zeros
from .placement_types import Partial, Placement, Replicate, Shard

__all__ = [
    "DTensor",
    "DeviceMesh",
    "Partial",
    "Placement",
    "Replicate",
    "Shard",
    "distribute_module",
    "distribute_tensor",
    "empty",
    "full",
    "init_device_mesh",
    "ones",
    "rand",
    "randn",
    "zeros",
]


_pickled_names.publish_exports(__name__)

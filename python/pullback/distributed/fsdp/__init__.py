"""Data parallelism in which each rank keeps only a shard of the parameters, gradients and optimizer state.

`fully_shard` shards a module in place. `FullyShardedDataParallel` is PyTorch's older interface, a wrapper over that.
"""

from ... import _pickled_names
from ._fully_shard import FSDPModule, MixedPrecisionPolicy, OffloadPolicy, fully_shard, register_fsdp_forward_method
from ._wrapper import FullyShardedDataParallel

__all__ = [
    "FSDPModule",
    "FullyShardedDataParallel",
    "MixedPrecisionPolicy",
    "OffloadPolicy",
    "fully_shard",
    "register_fsdp_forward_method",
]

_pickled_names.publish_exports(__name__)

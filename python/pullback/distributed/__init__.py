"""Process groups, and communication among their ranks.

A rank is one process of a job. A group is a list of ranks that call collectives together, and a `DeviceMesh` arranges
ranks in a grid. On these, `tensor` builds tensors that are spread over a mesh, `fsdp` sharded data parallelism,
`pipelining` pipeline parallelism, and `checkpoint` the saving of sharded state.

The communication is done in C++, over MPI. `pullback.nn` imports this package, so only the subpackages, which are
loaded when they are first named, may import `pullback.nn`.
"""

# mypy: implicit-reexport

import importlib
from typing import Any

from .. import _pickled_names
from ._collectives import (
    P2POp,
    ReduceOp,
    Work,
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    all_to_all,
    all_to_all_single,
    barrier,
    batch_isend_irecv,
    broadcast,
    gather,
    irecv,
    isend,
    monitored_barrier,
    recv,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    scatter,
    send,
)
from ._groups import (
    Backend,
    DebugLevel,
    GroupMember,
    ProcessGroup,
    _get_default_group,
    destroy_process_group,
    get_backend,
    get_debug_level,
    get_default_backend_for_device,
    get_global_rank,
    get_group_rank,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_available,
    is_gloo_available,
    is_initialized,
    is_mpi_available,
    is_nccl_available,
    is_torchelastic_launched,
    new_group,
    new_subgroups,
    set_debug_level,
)
from ._hooked_buckets import GradBucket
from ._objects import (
    all_gather_object,
    broadcast_object_list,
    gather_object,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from ._stores.file import FileStore
from ._stores.store import DistStoreError, HashStore, PrefixStore, Store
from ._stores.tcp import TCPStore
from .device_mesh import DeviceMesh, init_device_mesh

all_gather_single, reduce_scatter_single = all_gather_into_tensor, reduce_scatter_tensor


def __getattr__(name: str) -> Any:
    """The larger subpackages are imported when they are first named."""
    if name in ("algorithms", "checkpoint", "fsdp", "nn", "optim", "pipelining", "tensor"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"this is Pullback, which has no attribute distributed.{name}")


_pickled_names.publish_exports(__name__)

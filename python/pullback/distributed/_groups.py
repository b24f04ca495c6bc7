"""The default process group and its subgroups."""

import enum
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qs, urlsplit

from .._C import _distributed
from . import _siblings
from ._stores.store import Store

_DEFAULT_TIMEOUT = timedelta(minutes=30)


class Backend(enum.StrEnum):
    """`gloo` and `mpi` are two names for the one back end."""

    GLOO = "gloo"
    MPI = "mpi"
    NCCL = "nccl"

    default_device_backend_map = enum.nonmember({"cpu": "gloo"})


class ProcessGroup:
    """Some ranks that take part in collectives together."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def rank(self) -> int:
        return self._native.rank()

    def size(self) -> int:
        return self._native.size()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ProcessGroup) and self._native.handle() == other._native.handle()

    def __hash__(self) -> int:
        return self._native.handle()

    def __deepcopy__(self, memo: object) -> "ProcessGroup":
        return self


class GroupMember:
    """Holds the default group, and the value that stands for a group on the ranks outside it."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Any = -100
    _backend = Backend.GLOO


group = GroupMember


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Store | None = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Joins the job that this process is a rank of. An address or a store only names the job, and is not used."""
    if is_initialized():
        raise ValueError("trying to initialize the default process group twice")
    name = _cpu_backend(backend)
    if store is not None:
        if init_method is not None:
            raise ValueError("init_process_group takes an init_method or a store, not both")
        init_method = store._address()
    query = parse_qs(urlsplit(init_method or "").query)
    if is_torchelastic_launched():
        os.environ.update(_distributed.launched_variables())
    if world_size < 0:
        world_size = int(query.get("world_size", [os.environ.get("WORLD_SIZE", "1")])[0])
    if rank < 0:
        rank = int(query.get("rank", [os.environ.get("RANK", "0")])[0])
    timeout = timeout or _DEFAULT_TIMEOUT
    needs_siblings = not _distributed.is_launched() and 0 <= rank < world_size > 1
    if needs_siblings and (place := _siblings.meeting_place(init_method, world_size)):
        _siblings.join(rank, world_size, place, timeout)
    world = _distributed.Group.world()
    if (rank, world_size) != (world.rank(), world.size()):
        raise RuntimeError(
            f"init_process_group was asked for rank {rank} of {world_size}, but this process is rank {world.rank()} "
            f"of {world.size()}. Start the program with `pullback run --nproc-per-node {world_size} SCRIPT`. "
            "Ranks that are started in another way must all be on this machine, and need MASTER_ADDR and MASTER_PORT"
        )
    world.set_timeout(timeout)
    GroupMember.WORLD, GroupMember._backend = ProcessGroup(world), name


def _cpu_backend(backend: str | None) -> Backend:
    for entry in str(backend or "gloo").lower().split(","):
        if (name := entry.removeprefix("cpu:")) in (Backend.GLOO, Backend.MPI):
            return Backend(name)
    raise ValueError(f"Pullback runs on the CPU, where the back end is 'gloo' or 'mpi', not {backend!r}")


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Ends the use of a group, or of all if it is the default one, and frees their threads and communicators.

    MPI stays up until the process ends, so the default group can be made again.
    """
    native_group(None)
    if group in (None, GroupMember.WORLD):
        _distributed.release_communicators()
        GroupMember.WORLD = None
    elif not is_non_member(group):
        native_group(group).release_communicator()


def native_group(group: ProcessGroup | None) -> Any:
    if group is None and (group := GroupMember.WORLD) is None:
        raise ValueError("Default process group has not been initialized; call init_process_group first")
    if not isinstance(group, ProcessGroup):
        raise ValueError(f"expected a process group that this rank is part of, got {group!r}")
    return group._native


def _get_default_group() -> ProcessGroup:
    return ProcessGroup(native_group(None))


def is_non_member(group: ProcessGroup | None) -> bool:
    return group is GroupMember.NON_GROUP_MEMBER


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
) -> Any:
    """Makes a group of these ranks. Every rank of the world must call it, and in the same order.

    A rank that is left out gets `GroupMember.NON_GROUP_MEMBER`.
    """
    if use_local_synchronization:
        raise NotImplementedError("every rank must call new_group: use_local_synchronization is not supported")
    _cpu_backend(backend)
    world = native_group(None)
    native = _distributed.Group(world.ranks() if ranks is None else sorted(ranks))
    if timeout is not None:
        native.set_timeout(timeout)
    return ProcessGroup(native) if native.rank() >= 0 else GroupMember.NON_GROUP_MEMBER


def new_subgroups(group_size: int, group: ProcessGroup | None = None, **options: Any) -> tuple[Any, list[Any]]:
    """Cuts a group into subgroups of consecutive ranks. Returns this rank's subgroup, and a list of all of them."""
    ranks = get_process_group_ranks(group)
    if group_size <= 0 or len(ranks) % group_size:
        raise ValueError(f"{len(ranks)} ranks cannot be cut into groups of {group_size}")
    parts = [new_group(ranks[i : i + group_size], **options) for i in range(0, len(ranks), group_size)]
    return parts[get_rank(group) // group_size], parts


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's position in the group, or -1 outside it."""
    return -1 if is_non_member(group) else native_group(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks in the group, or -1 outside it."""
    return -1 if is_non_member(group) else native_group(group).size()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The members of a group, as ranks of the whole job."""
    return native_group(group).ranks()


def get_group_rank(group: ProcessGroup | None, global_rank: int) -> int:
    """The position in a group of one of the job's ranks."""
    return native_group(group).rank_of(global_rank)


def get_global_rank(group: ProcessGroup | None, group_rank: int) -> int:
    """The rank in the whole job of a group's member."""
    ranks = get_process_group_ranks(group)
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"a group of {len(ranks)} has no rank {group_rank}")
    return ranks[group_rank]


def get_backend(group: ProcessGroup | None = None) -> Backend:
    """The name under which the default group was made. Messages go by MPI under any name."""
    native_group(group)
    return GroupMember._backend


def get_default_backend_for_device(device: Any) -> str:
    """The name of the back end that programs expect for this device."""
    return "gloo" if str(device).startswith("cpu") else "nccl"


def is_initialized() -> bool:
    """Whether the default group exists."""
    return GroupMember.WORLD is not None


def is_available() -> bool:
    """Always true."""
    return True


is_gloo_available = is_mpi_available = is_available


def is_nccl_available() -> bool:
    """False, as there is no GPU."""
    return False


def is_torchelastic_launched() -> bool:
    """Whether a launcher started this process as a rank."""
    return _distributed.is_launched() and not _siblings.has_joined


class DebugLevel(enum.Enum):
    """At DETAIL, collectives are compared between ranks, and gradients that are declared replicated are verified."""

    OFF = 0
    INFO = 1
    DETAIL = 2


def get_debug_level() -> DebugLevel:
    """`DETAIL` if the checks of collectives are on, and otherwise `OFF`."""
    return DebugLevel.DETAIL if _distributed.is_debug_enabled() else DebugLevel.OFF


def set_debug_level(level: DebugLevel) -> None:
    """`DETAIL` turns on the checks of collectives, and other levels turn them off."""
    _distributed.set_debug_enabled(level is DebugLevel.DETAIL)

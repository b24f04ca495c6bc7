"""What libraries import from it."""

from collections.abc import Container
from typing import Any

from ._collectives import broadcast
from ._groups import ProcessGroup, get_global_rank


def _sync_module_states(
    module: Any,
    process_group: ProcessGroup,
    _bucket_bytes: int,
    /,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    """Gives every rank the parameters and buffers that the group's rank `src` has."""
    named = [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]
    for name, tensor in named:
        if name not in params_and_buffers_to_ignore:
            broadcast(tensor.detach(), get_global_rank(process_group, src), process_group)

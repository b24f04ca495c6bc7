"""The DTensor class. Its ops are the library's own, so it overrides none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..._C import _distributed
from ..._tensor import Tensor
from ...autograd import no_grad
from ...nn import Module
from ...overrides import _disabled_torch_function
from ..device_mesh import DeviceMesh, _mesh_or_current
from ._ties import HeldAs, replacement_for, tied_slots
from .placement_types import Placement, Replicate, _from_native

Placements = Sequence[Placement] | None


class DTensor(Tensor):
    """A tensor of which each rank of a mesh holds a part. Its shape is the whole one, and all ranks run the same ops.

    `grad_placements` gives the placements of a local tensor's gradient. By default they are those of the value, except
    that the gradient of a partial value is replicated.
    """

    __slots__ = ()
    __torch_function__ = _disabled_torch_function  # type: ignore[assignment]

    def __new__(cls, *args: Any, **kwargs: Any) -> "DTensor":
        raise TypeError("make a DTensor with DTensor.from_local, distribute_tensor or a factory")

    @property
    def device_mesh(self) -> DeviceMesh:
        return DeviceMesh._of(_distributed.mesh_of(self))

    @property
    def placements(self) -> tuple[Placement, ...]:
        return tuple(map(_from_native, _distributed.placements_of(self)))

    @staticmethod
    def from_local(
        local_tensor: Tensor,
        device_mesh: DeviceMesh | None = None,
        placements: Placements = None,
        *,
        run_check: bool = False,
        shape: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
        grad_placements: Placements = None,
    ) -> "DTensor":
        """Shares the local tensor's memory. Without a `shape`, all shards must be equally large.

        `run_check` verifies that they are, and gives replicas the first rank's values.
        """
        mesh = _mesh_or_current(device_mesh)._native
        made: DTensor = _distributed.from_local(local_tensor, mesh, placements or (), shape, grad_placements or ())
        if run_check:
            _check_and_replicate(made)
        return made

    def to_local(self, *, grad_placements: Placements = None) -> Tensor:
        """This rank's part, in the same memory.

        If each rank applies a replicated tensor to its own data, pass `grad_placements=[Partial()]`.
        """
        return _distributed.to_local(self, grad_placements or ())

    def full_tensor(self, *, grad_placements: Placements = None) -> Tensor:
        return _distributed.full_tensor(self, grad_placements or ())

    def redistribute(
        self, device_mesh: DeviceMesh | None = None, placements: Placements = None, *, async_op: bool = False
    ) -> "DTensor":
        if device_mesh is not None and device_mesh != self.device_mesh:
            raise NotImplementedError("redistribute cannot move a DTensor to another mesh")
        if placements is None:
            raise RuntimeError("redistribute needs placements")
        return _distributed.redistribute(self, placements)

    @property
    def _local_tensor(self) -> Tensor:
        with no_grad():
            return self.to_local()

    def tolist(self) -> Any:
        return self.full_tensor().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        raise RuntimeError("a DTensor has no array of its own; call full_tensor() or to_local() first")

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self, *, tensor_contents: str | None = None) -> str:  # type: ignore[override]
        """It does not communicate, so one rank may print alone."""
        where = f"device_mesh={self.device_mesh}, placements={self.placements}"
        return f"DTensor(local_tensor={self._local_tensor!r}, {where})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise TypeError("a DTensor cannot be pickled; save it with distributed.checkpoint, or save its full_tensor()")


_distributed.register_dtensor(DTensor)


def _check_and_replicate(made: DTensor) -> None:
    description = f"{made.dtype} {list(made.shape)}".encode()
    for group, placement in zip(made.device_mesh.get_all_groups(), made.placements, strict=True):
        if len(found := set(_distributed.all_gather_bytes(description, group._native))) > 1:
            raise ValueError(f"from_local: the ranks disagree on the whole tensor: {sorted(map(bytes.decode, found))}")
        if placement.is_replicate():
            _distributed.broadcast_values([made], group._native, 0)


def distribute_tensor(
    tensor: Tensor,
    device_mesh: DeviceMesh | None = None,
    placements: Placements = None,
    *,
    src_data_rank: int | None = 0,
) -> DTensor:
    """A leaf with the first rank's values. With `src_data_rank=None`, each rank takes its part from its own tensor."""
    if src_data_rank not in (0, None):
        raise NotImplementedError("distribute_tensor: src_data_rank must be 0 or None")
    mesh = _mesh_or_current(device_mesh)._native
    return _distributed.distribute_tensor(tensor, mesh, placements or (), src_data_rank == 0)


def distribute_parameter(
    module: Module, name: str, mesh: DeviceMesh, placements: Placements, src_data_rank: int | None = 0
) -> None:
    """Replaces a parameter by a DTensor. One that is shared stays shared, and keeps its first placements."""
    plain: Any = module._parameters.get(name)
    if plain is None:
        return
    if HeldAs.undo(module, name):
        spread = plain.detach().redistribute(mesh, placements or [Replicate()] * mesh.ndim)
    else:
        spread = distribute_tensor(plain, mesh, placements, src_data_rank=src_data_rank)
    held: Any = plain if isinstance(plain, DTensor) else replacement_for(plain, spread)
    module.register_parameter(name, held)
    if held.placements != spread.placements:
        HeldAs(module, name, spread.placements)


@contextmanager
def keeping_ties(module: Module) -> Iterator[None]:
    """If the block makes a DTensor of a tied parameter in one module, every module that shared it gets that DTensor.

    A module that was not parallelized itself then gathers the whole parameter for each of its calls.
    """
    ties = list(tied_slots(module))
    yield
    for slots in ties:
        held = [owner._parameters[name] for owner, name in slots]
        spread = next((each for each in held if isinstance(each, DTensor)), None)
        for (owner, name), own in zip(slots, held, strict=True):
            if spread is not None and own is not spread:
                owner.register_parameter(name, spread)
                HeldAs.undo(owner, name)
                HeldAs(owner, name, own.placements if isinstance(own, DTensor) else None)


def distribute_module(
    module: Module,
    device_mesh: DeviceMesh | None = None,
    partition_fn: Callable[[str, Module, DeviceMesh], object] | None = None,
    input_fn: Callable[[Module, Any, DeviceMesh], Any] | None = None,
    output_fn: Callable[[Module, Any, DeviceMesh], Any] | None = None,
) -> Module:
    """Lets `partition_fn` shard the state of each module, and replicates the rest. The other two become hooks."""
    mesh = _mesh_or_current(device_mesh)
    with keeping_ties(module):
        for path, part in module.named_modules():
            if partition_fn is not None:
                partition_fn(path, part, mesh)
            for name, parameter in list(part._parameters.items()):
                if not isinstance(parameter, DTensor) or HeldAs.is_gathered(part, name):
                    distribute_parameter(part, name, mesh, None)
            for name, buffer in part._buffers.items():
                if buffer is not None and not isinstance(buffer, DTensor):
                    part._buffers[name] = distribute_tensor(buffer, mesh)
    if input_fn is not None:
        module.register_forward_pre_hook(lambda part, args: input_fn(part, args, mesh))
    if output_fn is not None:
        module.register_forward_hook(lambda part, _, output: output_fn(part, output, mesh))
    return module

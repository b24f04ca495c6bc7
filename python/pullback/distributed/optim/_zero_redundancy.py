"""Data parallelism in which each parameter's optimizer state is on one rank only."""

import itertools
from collections.abc import Callable
from typing import Any

from ..._tensor import Tensor
from ...optim.optimizer import Optimizer, ParamsT
from .._collectives import all_gather_lists
from .._groups import ProcessGroup, get_global_rank, get_rank, get_world_size
from .._objects import gather_object
from ..algorithms.join import Join, Joinable, JoinHook


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name not in ("params", "param_names")}


class _StepAfterJoining(JoinHook):
    def __init__(self, optimizer: "ZeroRedundancyOptimizer") -> None:
        self._optimizer = optimizer

    def main_hook(self) -> None:
        self._optimizer._update_and_share()


class ZeroRedundancyOptimizer(Optimizer, Joinable):
    """Each rank updates some of the parameters with an `optimizer_class` of its own, and sends them to the others.

    All ranks must give it the same parameters, whose gradients are averaged, as by `DistributedDataParallel`.
    Parameters are always exchanged in place and together, so `parameters_as_bucket_view` changes nothing.
    """

    def __init__(
        self,
        params: ParamsT,
        optimizer_class: type[Optimizer],
        process_group: ProcessGroup | None = None,
        parameters_as_bucket_view: bool = False,
        overlap_with_ddp: bool = False,
        **defaults: Any,
    ) -> None:
        if overlap_with_ddp:
            raise NotImplementedError("ZeroRedundancyOptimizer does not support overlap_with_ddp")
        self.process_group, self.global_rank = process_group, get_rank()
        self.rank, self.world_size = get_rank(process_group), get_world_size(process_group)
        self._owned: list[list[Tensor]] = [[] for _ in range(self.world_size)]
        self._consolidated: dict[int, Any] | None = None
        super().__init__(params, defaults)
        self.optim = optimizer_class([self._own_part(group) for group in self.param_groups], **defaults)
        self.defaults = self.optim.defaults
        self._take_settings()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if hasattr(self, "optim"):
            self.optim.add_param_group(self._own_part(param_group))

    def _own_part(self, group: dict[str, Any]) -> dict[str, Any]:
        """Deals out a group's parameters, the largest first, each to the rank that has least."""
        loads, mine = [sum(each.numel() for each in owned) for owned in self._owned], []
        for parameter in sorted(group["params"], key=lambda each: -each.numel()):
            if hasattr(parameter, "device_mesh") or parameter.is_sparse:
                raise TypeError(
                    "ZeroRedundancyOptimizer takes plain dense parameters; fully_shard shards the state itself"
                )
            owner = loads.index(min(loads))
            loads[owner] += parameter.numel()
            self._owned[owner].append(parameter)
            mine += [parameter] if owner == self.rank else []
        return _settings(group) | {"params": mine}

    def _take_settings(self) -> None:
        for group, local in zip(self.param_groups, self.optim.param_groups, strict=True):
            group.update(_settings(local))

    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        """Updates this rank's parameters, and then gives every rank all of them."""
        Join.notify_join_context(self)
        return self._update_and_share(**kwargs, **({} if closure is None else {"closure": closure}))

    def _update_and_share(self, **options: Any) -> Any:
        for group, local in zip(self.param_groups, self.optim.param_groups, strict=True):
            local.update(_settings(group))
        self._consolidated = None
        loss = self.optim.step(**options)
        self._take_settings()
        trained = [
            [each.detach() for each in owned if each.requires_grad or each.grad is not None] for owned in self._owned
        ]
        nothing = self._all_parameters()[0].new_empty(0)
        all_gather_lists(list(itertools.zip_longest(*trained, fillvalue=nothing)), self.process_group)
        return loss

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Collects the state on the rank `to` of the group, for its `state_dict`. All ranks must call it."""
        positions = {parameter: i for i, parameter in enumerate(self._all_parameters())}
        own = {positions[parameter]: state for parameter, state in self.optim.state.items()}
        parts: list[Any] = [None] * self.world_size
        gather_object(own, parts, get_global_rank(self.process_group, to), self.process_group)
        self._consolidated = {key: state for part in parts for key, state in part.items()} if self.rank == to else None

    def state_dict(self) -> dict[str, Any]:
        """What a plain optimizer over all the parameters would give. It needs `consolidate_state_dict` first."""
        if self._consolidated is None:
            raise RuntimeError(
                f"the optimizer's state has not been consolidated on this rank since the last step. Call "
                f"consolidate_state_dict(to={self.rank}) on all ranks first"
            )
        return super().state_dict() | {"state": dict(sorted(self._consolidated.items()))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes this rank's part of a whole state, which may come from any number of ranks."""
        super().load_state_dict(state_dict | {"state": {}})
        saved_keys = (key for group in state_dict["param_groups"] for key in group["params"])
        key_of = dict(zip(self._all_parameters(), saved_keys, strict=True))
        groups = [
            _settings(group) | {"params": [key_of[each] for each in local["params"]]}
            for group, local in zip(self.param_groups, self.optim.param_groups, strict=True)
        ]
        mine = {key for group in groups for key in group["params"]}
        self.optim.load_state_dict(
            {"state": {key: state for key, state in state_dict["state"].items() if key in mine}, "param_groups": groups}
        )
        self._consolidated = None

    def join_hook(self, **kwargs: Any) -> JoinHook:
        """A rank that has run out of inputs goes on updating its parameters, with the others' gradients."""
        return _StepAfterJoining(self)

    @property
    def join_device(self) -> Any:
        return self._all_parameters()[0].device

    @property
    def join_process_group(self) -> Any:
        return self.process_group

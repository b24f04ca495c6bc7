"""One rank's part of a model."""

from typing import Any

from ..._dtypes import device as _device
from ..._tensor import Tensor
from ...nn import Module
from ...nn.parallel import DistributedDataParallel
from ...nn.parameter import is_lazy
from .. import _stage_names
from .._groups import ProcessGroup, native_group
from ..fsdp import FSDPModule


class PipelineStage:
    """One stage of a pipeline: a module that takes the tensors that the previous stage returns.

    Shapes are sent with the tensors and may differ on each step, so the example arguments are not needed.
    """

    def __init__(
        self,
        submodule: Module,
        stage_index: int,
        num_stages: int,
        device: Any = "cpu",
        input_args: Any = None,
        output_args: Any = None,
        output_grads: Any = None,
        input_grads: Any = None,
        group: ProcessGroup | None = None,
        dw_builder: Any = None,
        get_mesh: Any = None,
    ) -> None:
        if not 0 <= stage_index < num_stages:
            raise ValueError(f"the stage index {stage_index} is out of range for {num_stages} stages")
        if dw_builder is not None:
            raise NotImplementedError("dw_builder is not supported: the engine splits every backward pass itself")
        self.submod, self.stage_index, self.num_stages = submodule, stage_index, num_stages
        self.device, self.group = _device(device)._available(), group
        self.group_rank, self.group_size = native_group(group).rank(), native_group(group).size()
        _stage_names.live_stages.add(self)
        if self.group_size > num_stages:
            raise RuntimeError(f"a group of {self.group_size} ranks needs at least as many stages, got {num_stages}")

    @property
    def is_first(self) -> bool:
        return self.stage_index == 0

    @property
    def is_last(self) -> bool:
        return self.stage_index == self.num_stages - 1

    def _weights(self) -> list[Tensor]:
        parameters = self.submod.parameters() if isinstance(self.submod, Module) else ()
        return [parameter for parameter in parameters if not is_lazy(parameter)]

    def _gradient_syncs(self) -> list[Any]:
        parts = list(self.submod.modules()) if isinstance(self.submod, Module) else []
        replicated = [part._gradient_sync() for part in parts if isinstance(part, DistributedDataParallel)]
        return replicated + [
            part._fsdp_unit.native for part in parts if isinstance(part, FSDPModule) and part._fsdp_unit.slots
        ]


def build_stage(
    stage_module: Module, stage_index: int, pipe_info: Any, device: Any, group: ProcessGroup | None = None
) -> PipelineStage:
    """For a stage of `pipeline`, perhaps wrapped since. `pipe_info` is what `Pipe.info` returns."""
    return PipelineStage(stage_module, stage_index, pipe_info.num_stages, device, group=group)

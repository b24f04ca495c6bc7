"""Cutting a whole model into stages, by exporting it."""

import enum
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from ..._C import _export
from ...export._dims import dynamic_axes, with_free_sizes
from ...export._runner import Runner
from ...export._signature import Signature, tensors_in
from ...export._trace import trace
from ...nn import Module, ModuleList
from .._groups import ProcessGroup
from .stage import PipelineStage, build_stage

pipe_split = _export.end_stage


class SplitPoint(enum.Enum):
    """Whether a new stage starts before or after a submodule."""

    BEGINNING = 1
    END = 2


class _TracedStage(Runner):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """A schedule gives keywords to every stage, but here those that are needed come through the first."""
        return super().forward(*args, **(kwargs if self._signature.inputs else {}))


class Pipe(Module):
    """The stages of a model. They share its weights. Calling it runs them all, and returns a tuple."""

    def __init__(self, stages: Sequence[Module]) -> None:
        super().__init__()
        self.stages = ModuleList(stages)
        self.num_stages = len(stages)

    def forward(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        for stage in self.stages:
            result = stage(*args, **kwargs)
            args = result if isinstance(result, tuple) else (result,)
        return args

    def get_stage_module(self, stage_idx: int) -> Module:
        if not 0 <= stage_idx < self.num_stages:
            raise ValueError(f"the stage index {stage_idx} is out of range for {self.num_stages} stages")
        return self.stages[stage_idx]

    def info(self) -> "_PipeInfo":
        return _PipeInfo(self.num_stages)

    def build_stage(self, stage_index: int, device: Any, group: ProcessGroup | None = None) -> PipelineStage:
        return build_stage(self.get_stage_module(stage_index), stage_index, self.info(), device, group)


class _PipeInfo:
    def __init__(self, num_stages: int) -> None:
        self.num_stages = num_stages


def pipeline(
    module: Module,
    mb_args: Sequence[Any],
    mb_kwargs: dict[str, Any] | None = None,
    split_spec: Mapping[str, SplitPoint] | None = None,
    split_policy: Any = None,
) -> Pipe:
    """Cuts before or after the named submodules, and wherever the code calls `pipe_split`.

    The arguments are one microbatch. Its sizes stay free wherever the code allows that. `export`'s limits apply.
    """
    if split_policy is not None:
        raise NotImplementedError("split_policy is not supported; use split_spec or pipe_split")
    args, kwargs = tuple(mb_args), mb_kwargs or {}
    with ExitStack() as hooks:
        for path, point in (split_spec or {}).items():
            part = module.get_submodule(path)
            register = part.register_forward_pre_hook if point is SplitPoint.BEGINNING else part.register_forward_hook
            hooks.callback(register(lambda *_: pipe_split()).remove)
        (programs, whole), _ = with_free_sizes(
            lambda axes: trace(_export.export_stages, module, args, kwargs, dynamic_axes(axes)),
            tensors_in((args, kwargs)),
        )
    # As in PyTorch, the loss function gets the tensors of a result such as `ModelOutput`, and not that object.
    results = None if whole.outputs[0] == "registered" else whole.outputs
    for index, program in enumerate(programs):
        inputs, outputs = whole.inputs if index == 0 else None, results if index == len(programs) - 1 else None
        program.signature = Signature(inputs, outputs, whole.aliases, parameters=whole.parameters).text()
    return Pipe([_TracedStage(program) for program in programs])

"""What all schedules share: from a batch to microbatches, through the executor, and back."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._C import _pipelining
from ..._tensor import Tensor
from ...utils._pytree import tree_map_only
from .._groups import native_group
from .microbatch import _split, merge_chunks, split_args_kwargs_into_chunks
from .stage import PipelineStage

_Path = str | os.PathLike[str]
_StageState = tuple[list[Any], list[Tensor]]


def _identities(state: Sequence[_StageState]) -> list[list[int]]:
    return [list(map(id, part)) for stage in state for part in stage]


@dataclass
class _Batch:
    """The data of the running step.

    The executor's callbacks hold this and not the schedule, to avoid a reference cycle.
    """

    args: list[tuple[Any, ...]] = field(default_factory=list)
    kwargs: list[dict[str, Any]] = field(default_factory=list)
    loss_of: Callable[[Any, int], Tensor] | None = None
    outputs: dict[int, Any] | None = None


def _forward(stage: PipelineStage, batch: _Batch, inputs: Sequence[Tensor], microbatch: int) -> Sequence[Tensor | None]:
    output = stage.submod(*(batch.args[microbatch] if stage.is_first else inputs), **batch.kwargs[microbatch])
    results: Sequence[Tensor | None]
    if stage.is_last:
        if batch.outputs is not None:
            batch.outputs[microbatch] = tree_map_only(Tensor, lambda each: each.detach().clone(), output)
        results = () if batch.loss_of is None else (batch.loss_of(output, microbatch),)
    else:
        results = output if isinstance(output, list | tuple) else (output,)
    for result in results:
        if result is not None and not isinstance(result, Tensor):
            raise TypeError(f"stage {stage.stage_index} must end in tensors, but gave a {type(result).__name__}")
    return results


class PipelineSchedule:
    """Runs this rank's stages. A step adds the gradient of the losses' mean, or without `scale_grads` their sum."""

    _name: str

    def __init__(
        self,
        stages: PipelineStage | Sequence[PipelineStage],
        n_microbatches: int,
        loss_fn: Callable[..., Tensor] | None = None,
        args_chunk_spec: Any = None,
        kwargs_chunk_spec: Any = None,
        output_merge_spec: Any = None,
        scale_grads: bool = True,
        backward_requires_autograd: bool = True,
    ) -> None:
        self._stages = [stages] if isinstance(stages, PipelineStage) else list(stages)
        if len({(stage.num_stages, stage.group) for stage in self._stages}) != 1:
            raise ValueError("a schedule needs at least one stage, all with the same group and number of stages")
        self._n_microbatches, self._loss_fn, self.scale_grads = n_microbatches, loss_fn, scale_grads
        self._chunk_specs, self._output_merge_spec = (args_chunk_spec, kwargs_chunk_spec), output_merge_spec
        self._group = native_group(self._stages[0].group)
        self._batch = _Batch()
        self._use(self._make_schedule())

    def _make_schedule(self) -> Any:
        return _pipelining.make_schedule(self._name, self._group.size(), self._n_microbatches, len(self._stages))

    def _use(self, schedule: Any, state: Sequence[_StageState] | None = None) -> None:
        if (schedule.stages, schedule.microbatches) != (self._stages[0].num_stages, self._n_microbatches):
            raise ValueError(
                f"the schedule has {schedule.stages} stages and {schedule.microbatches} microbatches, "
                f"not {self._stages[0].num_stages} and {self._n_microbatches}"
            )
        state = state or [([], []) for _ in self._stages]
        stages = [
            _pipelining.Stage(stage.stage_index, partial(_forward, stage, self._batch), syncs, weights)
            for stage, (syncs, weights) in zip(self._stages, state, strict=True)
        ]
        self._executor, self._state = _pipelining.Executor(schedule, stages, self._group), state

    def step(
        self,
        *args: Any,
        target: Any = None,
        losses: list[Tensor] | None = None,
        return_outputs: bool = True,
        loss_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """One batch, forward and, if there is a `loss_fn`, backward.

        `args` go to the first stage, `kwargs` to every stage and `target` to the loss. The rank with the last stage
        gets each microbatch's loss in `losses`, and returns the joined outputs.
        """
        if self._loss_fn is None:
            return self.eval(*args, return_outputs=return_outputs, **kwargs)
        if target is None and any(stage.is_last for stage in self._stages):
            raise ValueError("the rank with the last stage needs a target for its loss")
        state = [(stage._gradient_syncs(), stage._weights()) for stage in self._stages]
        if _identities(state) != _identities(self._state):
            self._use(self._executor.schedule(), state)
        return self._run(
            partial(self._executor.step, self.scale_grads), args, kwargs, target, losses, return_outputs, loss_kwargs
        )

    def eval(
        self,
        *args: Any,
        target: Any = None,
        losses: list[Tensor] | None = None,
        return_outputs: bool = True,
        loss_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Runs one batch forward only. It takes the arguments of `step`."""
        return self._run(self._executor.evaluate, args, kwargs, target, losses, return_outputs, loss_kwargs)

    def _run(
        self,
        execute: Callable[[], Sequence[Sequence[Tensor]]],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        target: Any,
        losses: list[Tensor] | None,
        return_outputs: bool,
        loss_kwargs: dict[str, Any] | None,
    ) -> Any:
        batch, count, (args_spec, kwargs_spec) = self._batch, self._n_microbatches, self._chunk_specs
        batch.args, batch.kwargs = split_args_kwargs_into_chunks(
            args, kwargs, count, args_spec if args else None, kwargs_spec
        )
        outputs = batch.outputs = {} if return_outputs else None
        if (loss_fn := self._loss_fn) is not None and target is not None:
            targets = _split(target, None, count)
            batch.loss_of = lambda output, i: loss_fn(output, targets[i], **(loss_kwargs or {}))
        try:
            results = execute()
        finally:
            vars(batch).update(vars(_Batch()))
        if losses is not None and results:
            losses[:] = [loss for result in results for loss in result]
        return merge_chunks([outputs[i] for i in range(count)], self._output_merge_spec) if outputs else None

    def step_times(self) -> tuple[float, float]:
        """The seconds that the latest step took, and what the simulator predicts from its passes. All ranks call it."""
        return self._executor.step_times()

    def save_timeline(self, svg: _Path | None = None, perfetto: _Path | None = None) -> None:
        """Draws the latest step. All ranks call it, and the group's first writes the files."""
        for path, text in zip((svg, perfetto), self._executor.pictures(type(self).__name__), strict=True):
            if path is not None and self._group.rank() == 0:
                _pipelining.replace_file(path, text)

    def _load_csv(self, filename: _Path, format: str = "compute_only") -> None:
        if format != "compute_only":
            raise NotImplementedError("a schedule's file lists computation only: transfers are implied")
        self._use(_pipelining.load_schedule(filename))

    def _dump_csv(self, filename: _Path, format: str = "compute_only") -> None:
        _pipelining.replace_file(filename, self._executor.schedule().csv())

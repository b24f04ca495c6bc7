"""The styles of tensor parallelism.

A `layouts` argument gives the placement that a plain tensor is taken to have. A DTensor has its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any

from ...._C import _distributed
from ...._tensor import Tensor
from ....nn import Embedding, Linear, Module
from ...device_mesh import DeviceMesh
from .._dtensor import DTensor, distribute_module, distribute_parameter
from ..placement_types import Placement, Replicate, Shard

_Layouts = Placement | Sequence[Placement | None] | None


class ParallelStyle(ABC):
    """A way to spread one module over a mesh, for `parallelize_module`."""

    src_data_rank: int | None = 0

    @abstractmethod
    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module: ...


def _moved(
    value: Tensor, mesh: DeviceMesh, given: Placement, wanted: Placement, local: bool, width: int | None = None
) -> Any:
    spread = _distributed.enter_region(value, mesh._native, given, wanted, width)
    return _distributed.local_value(spread) if local else spread


def _look_up_own_rows(table: Embedding, ids: DTensor) -> Tensor:
    if table.max_norm is not None or table.scale_grad_by_freq or table.sparse:
        return Embedding.forward(table, ids)
    return _distributed.row_parallel_embedding(ids.to_local(), table.weight, table.padding_idx)


class _CutWeight(ParallelStyle):
    def __init__(self, input_layout: Placement, output_layout: Placement, use_local_output: bool) -> None:
        self.input_layouts, self.output_layouts = (input_layout,), (output_layout,)
        self.use_local_output = use_local_output

    def _cut(self, module: Module, mesh: DeviceMesh, weight: Placement, bias: Placement, input: Placement) -> Module:
        if not isinstance(module, Linear | Embedding):
            raise NotImplementedError(
                f"{type(self).__name__} applies to Linear and Embedding, not {type(module).__name__}"
            )
        distribute_parameter(module, "weight", mesh, [weight], self.src_data_rank)
        distribute_parameter(module, "bias", mesh, [bias], self.src_data_rank)
        (given,), (output,), local = self.input_layouts, self.output_layouts, self.use_local_output
        width = module.weight.shape[1] if isinstance(module, Linear) else None
        module.register_forward_pre_hook(lambda _, args: (_moved(args[0], mesh, given, input, False, width), *args[1:]))
        module.register_forward_hook(lambda _, args, result: _moved(result, mesh, output, output, local))
        return module


class ColwiseParallel(_CutWeight):
    """Each rank computes some of the output features, from the whole input."""

    def __init__(
        self,
        *,
        input_layouts: Placement | None = None,
        output_layouts: Placement | None = None,
        use_local_output: bool = True,
    ) -> None:
        super().__init__(input_layouts or Replicate(), output_layouts or Shard(-1), use_local_output)

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        return self._cut(module, device_mesh, Shard(1 if isinstance(module, Embedding) else 0), Shard(0), Replicate())


class RowwiseParallel(_CutWeight):
    """Each rank computes a term of the output, from some of the input features or some of the vocabulary."""

    def __init__(
        self,
        *,
        input_layouts: Placement | None = None,
        output_layouts: Placement | None = None,
        use_local_output: bool = True,
    ) -> None:
        super().__init__(input_layouts or Shard(-1), output_layouts or Replicate(), use_local_output)

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        if not isinstance(module, Embedding):
            return self._cut(module, device_mesh, Shard(1), Replicate(), Shard(-1))
        if type(module).forward is Embedding.forward:
            vars(module)["forward"] = MethodType(_look_up_own_rows, module)
        return self._cut(module, device_mesh, Shard(0), Replicate(), Replicate())


class SequenceParallel(ParallelStyle):
    """Each rank runs the whole module, such as a norm, on its part of the sequence."""

    def __init__(self, *, sequence_dim: int = 1, use_local_output: bool = False) -> None:
        self.sequence_sharding = (Shard(sequence_dim),)
        self.use_local_output = use_local_output

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        (layout,) = self.sequence_sharding
        return distribute_module(
            module,
            device_mesh,
            input_fn=lambda _, args, mesh: (_moved(args[0], mesh, layout, layout, False), *args[1:]),
            output_fn=lambda _, result, mesh: _distributed.local_value(result) if self.use_local_output else result,
        )


def _moved_each(
    values: Sequence[Any], mesh: DeviceMesh, given: _Layouts, wanted: _Layouts, local: bool
) -> tuple[Any, ...]:
    if given is None:
        return tuple(values)
    sources, targets = ([each] if isinstance(each, Placement) else each or () for each in (given, wanted or given))
    if not len(values) == len(sources) == len(targets):
        raise ValueError(f"{len(values)} values have {len(sources)} layouts and {len(targets)} desired ones")
    return tuple(
        value if source is None else _moved(value, mesh, source, target or source, local)
        for value, source, target in zip(values, sources, targets, strict=True)
    )


class PrepareModuleInput(ParallelStyle):
    """Moves a module's arguments to the desired layouts. None leaves one as it is."""

    def __init__(
        self,
        *,
        input_layouts: _Layouts = None,
        desired_input_layouts: _Layouts = None,
        input_kwarg_layouts: Mapping[str, Placement] | None = None,
        desired_input_kwarg_layouts: Mapping[str, Placement] | None = None,
        use_local_output: bool = False,
    ) -> None:
        self.input_layouts, self.desired_input_layouts = input_layouts, desired_input_layouts
        self.input_kwarg_layouts = input_kwarg_layouts or {}
        self.desired_input_kwarg_layouts = desired_input_kwarg_layouts or {}
        self.use_local_output = use_local_output

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        def prepare(_: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            local, desired = self.use_local_output, self.desired_input_kwarg_layouts
            moved = {
                name: _moved(kwargs[name], device_mesh, given, desired.get(name, given), local)
                for name, given in self.input_kwarg_layouts.items()
                if kwargs.get(name) is not None
            }
            return _moved_each(args, device_mesh, self.input_layouts, self.desired_input_layouts, local), kwargs | moved

        module.register_forward_pre_hook(prepare, with_kwargs=True)
        return module


class PrepareModuleOutput(ParallelStyle):
    """Moves a module's results to the desired layouts. None leaves one as it is."""

    def __init__(
        self, *, output_layouts: _Layouts, desired_output_layouts: _Layouts, use_local_output: bool = True
    ) -> None:
        self.output_layouts, self.desired_output_layouts = output_layouts, desired_output_layouts
        self.use_local_output = use_local_output

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        def prepare(_: Module, args: Any, result: Any) -> Any:
            results = result if isinstance(result, tuple) else (result,)
            moved = _moved_each(
                results, device_mesh, self.output_layouts, self.desired_output_layouts, self.use_local_output
            )
            return moved if isinstance(result, tuple) else moved[0]

        module.register_forward_hook(prepare)
        return module


class PrepareModuleInputOutput(ParallelStyle):
    """`PrepareModuleInput` and `PrepareModuleOutput` on one module."""

    def __init__(
        self,
        *,
        output_layouts: _Layouts,
        desired_output_layouts: _Layouts,
        use_local_input: bool = False,
        use_local_output: bool = True,
        **input_options: Any,
    ) -> None:
        self._input = PrepareModuleInput(use_local_output=use_local_input, **input_options)
        self._output = PrepareModuleOutput(
            output_layouts=output_layouts,
            desired_output_layouts=desired_output_layouts,
            use_local_output=use_local_output,
        )

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        return self._output._apply(self._input._apply(module, device_mesh), device_mesh)

"""Tensor parallelism: cuts a module's weights across a mesh with one dim.

`parallelize_module` applies a style to each submodule. A style turns the weights into DTensors, and adds hooks that
redistribute the module's inputs and outputs. It is built on `distributed.tensor` and `nn`.
"""

import warnings
from collections.abc import Mapping
from fnmatch import fnmatchcase

from ....nn import Module
from ...device_mesh import DeviceMesh, _mesh_or_current
from .._dtensor import keeping_ties
from ..experimental import implicit_replication
from .style import (
    ColwiseParallel,
    ParallelStyle,
    PrepareModuleInput,
    PrepareModuleInputOutput,
    PrepareModuleOutput,
    RowwiseParallel,
    SequenceParallel,
)

__all__ = [
    "ColwiseParallel",
    "ParallelStyle",
    "PrepareModuleInput",
    "PrepareModuleInputOutput",
    "PrepareModuleOutput",
    "RowwiseParallel",
    "SequenceParallel",
    "loss_parallel",
    "parallelize_module",
]

# Losses already work on logits that are sharded by class, so `loss_parallel` only has to allow labels that are plain.
loss_parallel = implicit_replication


def parallelize_module(
    module: Module,
    device_mesh: DeviceMesh | None = None,
    parallelize_plan: ParallelStyle | Mapping[str, ParallelStyle] | None = None,
    *,
    src_data_rank: int | None = 0,
) -> Module:
    """Applies, in place, a style to the module, or styles to the descendants whose paths match, with wildcards."""
    mesh = _mesh_or_current(device_mesh)
    if mesh.ndim != 1:
        raise ValueError(f"tensor parallelism takes a mesh with one dim, such as mesh['tp'], but this has {mesh.ndim}")
    plan = {"": parallelize_plan} if isinstance(parallelize_plan, ParallelStyle) else parallelize_plan or {}
    with keeping_ties(module):
        for path, style in plan.items():
            found = [module]
            for pattern in path.split(".") if path else ():
                found = [child for part in found for name, child in part.named_children() if fnmatchcase(name, pattern)]
            if not found:
                warnings.warn(f"parallelize_module: no submodule matches {path!r}", stacklevel=2)
            style.src_data_rank = src_data_rank
            for part in found:
                style._apply(part, mesh)
    return module

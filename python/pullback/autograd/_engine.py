"""`backward` and `grad`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _C
from ..overrides import _overridable
from ._node import GradientEdge
from .function import _internal_transform

if TYPE_CHECKING:
    from .._tensor import Tensor


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return (values,) if values is None or isinstance(values, _C.TensorBase | GradientEdge) else tuple(values)


def _native(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(v.node._edge.with_index(v.output_nr) if isinstance(v, GradientEdge) else v for v in values)


def _seeds(gradients: Any, count: int) -> tuple[Any, ...]:
    seeds = (None,) * count if gradients is None else _as_tuple(gradients)
    for seed in seeds:
        if seed is not None and not isinstance(seed, _C.TensorBase):
            raise TypeError(f"gradients can be either Tensors or None, but got {type(seed).__name__}")
    return seeds


def run_backward(
    outputs: tuple[Any, ...], gradients: Any, retain_graph: bool | None, create_graph: bool, inputs: Any
) -> None:
    if _C._are_functorch_transforms_active():
        raise RuntimeError("backward() cannot be called inside a transform; use func.grad or func.vjp")
    targets = () if inputs is None else _as_tuple(inputs.values() if isinstance(inputs, Mapping) else inputs)
    if inputs is not None and not targets:
        raise RuntimeError("`inputs` argument to `backward()` cannot be empty")
    for target in targets:
        if isinstance(target, _C.TensorBase):
            target.retain_grad()
    retain = None if retain_graph is None else bool(retain_graph)
    _C._backward(outputs, _seeds(gradients, len(outputs)), _native(targets), retain, bool(create_graph))


@_overridable
def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    """Adds the gradient of `tensors`, which may be gradient edges, to the `grad` of each leaf or only of `inputs`."""
    run_backward(_native(_as_tuple(tensors)), grad_tensors, retain_graph, create_graph, inputs)


@_overridable
def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Returns the gradient of `outputs` for each of `inputs`, as a tuple, or as a dict if `inputs` is one.

    An input that the outputs do not depend on is an error, None with `allow_unused`, or zeros with
    `materialize_grads`. With `is_grads_batched`, `grad_outputs` and the results have a batch as their first axis.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("Expected allow_unused to be True or not passed when materialize_grads=True, but got: False")
    roots = _native(_as_tuple(outputs))
    targets = _as_tuple(inputs.values() if isinstance(inputs, Mapping) else inputs)
    seeds = _seeds(grad_outputs, len(roots))
    retain = None if retain_graph is None else bool(retain_graph)

    def run(seeds: tuple[Any, ...]) -> tuple[Any, ...]:
        grads = _C._grad(roots, _native(targets), seeds, retain, bool(create_graph))
        return tuple(
            _for_unused(targets[i], i, allow_unused, materialize_grads, create_graph) if g is None else g
            for i, g in enumerate(grads)
        )

    grads = _run_batched(run, seeds) if is_grads_batched else run(seeds)
    return type(inputs)(zip(inputs, grads, strict=True)) if isinstance(inputs, dict) else grads


def _for_unused(
    target: Any, index: int, allowed: bool | None, materialize: bool, create_graph: bool
) -> "Tensor | None":
    if materialize:
        if isinstance(target, GradientEdge):
            raise RuntimeError("materialize_grads cannot be used when an input is a GradientEdge")
        return _C.ops.zeros_like(target, requires_grad=bool(create_graph))
    if not allowed:
        raise RuntimeError(
            f"The differentiated Tensor at index {index} appears to not have been used in the graph. "
            "Set allow_unused=True if this is the desired behavior."
        )
    return None


def _run_batched(run: Any, seeds: tuple[Any, ...]) -> tuple[Any, ...]:
    if any(seed is None for seed in seeds):
        raise RuntimeError("is_grads_batched needs a batched gradient for every output")
    with _internal_transform():
        grads, batched = _C._functorch.vmap(run, seeds, [], _C._functorch.Randomness.error)
    return tuple(
        g if g is None or has_batch else g.expand(len(seeds[0]), *g.shape)
        for g, has_batch in zip(grads, batched, strict=True)
    )

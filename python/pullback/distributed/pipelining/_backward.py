"""One stage's backward pass, whole or split into an input half and a weight half."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..._C import _pipelining
from ..._tensor import Tensor
from ...utils._pytree import tree_leaves

Gradients = tuple[Tensor | None, ...]


def _tensors_or_none(values: Iterable[Any]) -> list[Tensor | None]:
    return [value if isinstance(value, Tensor) else None for value in values]


def _starts(outputs: Any, grads: Any) -> tuple[list[Tensor | None], list[Tensor | None]]:
    """The outputs from which the pass starts, and their gradients.

    If no output has a gradient, all are taken as losses.
    """
    flat = _tensors_or_none(tree_leaves(outputs))
    seeds = _tensors_or_none(tree_leaves(grads))
    return flat, seeds if any(seed is not None for seed in seeds) else []


def stage_backward(
    stage_output: Any,
    output_grads: Any,
    input_values: Sequence[Any],
    outputs_with_grads_idxs: Sequence[int] | None = None,
) -> Gradients:
    """Adds to each weight's `grad`, and returns the gradient of each input, or None."""
    if outputs_with_grads_idxs is not None:
        stage_output = [stage_output[i] for i in outputs_with_grads_idxs]
        output_grads = [output_grads[i] for i in outputs_with_grads_idxs]
    return _pipelining.backward(*_starts(stage_output, output_grads), _tensors_or_none(input_values), False)


def stage_backward_input(
    stage_outputs_or_loss: Sequence[Tensor],
    output_grads: Sequence[Tensor | None] | None,
    input_values: Sequence[Any],
    weights: Iterable[Tensor],
) -> tuple[Gradients, list[dict[str, Any]]]:
    """Adds to each leaf input's `grad`. Returns those gradients, and the work that is left for `stage_backward_weight`.

    It touches no weight's gradient, and need not be told which the `weights` are.
    """
    inputs = _tensors_or_none(input_values)
    grads, rest = _pipelining.backward_input(*_starts(stage_outputs_or_loss, output_grads), inputs)
    for value, grad in {id(value): (value, grad) for value, grad in zip(inputs, grads, strict=True)}.values():
        if value is not None and grad is not None and value.is_leaf:
            value.grad = grad.clone() if value.grad is None else value.grad + grad
    return grads, [{"weight_half": rest}]


def stage_backward_weight(
    weights: Iterable[Tensor], param_groups: list[dict[str, Any]], retain_graph: bool = False
) -> Gradients:
    """Adds to each weight's `grad`, and returns those in the order of the weights."""
    weights = list(weights)
    if trained := [weight for weight in weights if weight.requires_grad]:
        for group in param_groups:
            group["weight_half"].run(trained, retain_graph)
    return tuple(weight.grad for weight in weights)

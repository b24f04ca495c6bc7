"""Losses. Most also take `size_average` and `reduce`, the older spelling of `reduction`.

Those that compare shapes look for overrides themselves, which saves the time of `_overridable`'s extra call.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._C import _is_overridden
from ..._C import ops as _ops
from ..._dtypes import dtype
from ..._tensor import Tensor
from ...overrides import _call_overrides, _overridable

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "cross_entropy",
    "ctc_loss",
    "hinge_embedding_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "linear_cross_entropy",
    "margin_ranking_loss",
    "mse_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def reduction_from(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def _warn_of_broadcast(name: str, input: Tensor, target: Tensor) -> None:
    """Warns if the shapes differ. A column against a row would compare every pair, and train towards the mean."""
    warnings.warn(
        f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). {name} "
        "broadcasts the two, which is rarely meant: give them the same shape",
        stacklevel=3,
    )


@_overridable
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of probabilities against targets in [0, 1]."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.binary_cross_entropy(input, target, weight, reduction)


@_overridable
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of the sigmoid of `input`. `pos_weight` scales the positive term."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


@_overridable
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 minus the cosine where `target` is 1, and its excess over `margin` where `target` is -1."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.cosine_embedding_loss(input1, input2, target, margin, reduction)


@_overridable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits, with classes on axis 1, against class numbers or probabilities."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.cross_entropy(
        input, target, weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
    )


@_overridable
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`input` where `target` is 1, and its shortfall from `margin` where `target` is -1."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.hinge_embedding_loss(input, target, margin, reduction)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared difference within `delta` of zero, and a straight line beyond."""
    if _is_overridden(input, target, weight):
        options = {"reduction": reduction, "delta": delta, "weight": weight}
        return _call_overrides(huber_loss, (input, target), options)
    if input.shape != target.shape:
        _warn_of_broadcast("huber_loss", input, target)
    return _ops.huber_loss(input, target, reduction, delta, weight)


@_overridable
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The divergence from the log-probabilities `input` to `target`. Its mean over a batch is "batchmean"."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.kl_div(input, target, reduction, log_target)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference."""
    if _is_overridden(input, target, weight):
        options = {"size_average": size_average, "reduce": reduce, "reduction": reduction, "weight": weight}
        return _call_overrides(l1_loss, (input, target), options)
    if input.shape != target.shape:
        _warn_of_broadcast("l1_loss", input, target)
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.l1_loss(input, target, reduction=reduction, weight=weight)


@_overridable
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `target * (input1 - input2)` falls short of `margin`."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.margin_ranking_loss(input1, input2, target, margin, reduction)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference."""
    if _is_overridden(input, target, weight):
        options = {"size_average": size_average, "reduce": reduce, "reduction": reduction, "weight": weight}
        return _call_overrides(mse_loss, (input, target), options)
    if input.shape != target.shape:
        _warn_of_broadcast("mse_loss", input, target)
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.mse_loss(input, target, reduction=reduction, weight=weight)


@_overridable
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: float = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the target class's lead over each other class falls short of `margin`."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.multi_margin_loss(input, target, p, margin, weight, reduction)


@_overridable
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """`multi_margin_loss` for rows of target classes, each of which ends at its first negative entry."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.multilabel_margin_loss(input, target, reduction)


@_overridable
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the classes."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.multilabel_soft_margin_loss(input, target, weight, reduction)


@_overridable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives each target class."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.nll_loss(input, target, weight, ignore_index=ignore_index, reduction=reduction)


@_overridable
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-08,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the Poisson log-likelihood of `target`. `full` adds Stirling's estimate of its log-factorial."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.poisson_nll_loss(input, target, log_input, full, eps, reduction)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, rounded to a parabola within `beta` of zero."""
    if _is_overridden(input, target):
        options = {"size_average": size_average, "reduce": reduce, "reduction": reduction, "beta": beta}
        return _call_overrides(smooth_l1_loss, (input, target), options)
    if input.shape != target.shape:
        _warn_of_broadcast("smooth_l1_loss", input, target)
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.smooth_l1_loss(input, target, reduction, beta)


@_overridable
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """`log(1 + exp(-target * input))`."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.soft_margin_loss(input, target, reduction)


@_overridable
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-06,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `negative` falls short of being `margin` further from `anchor` than `positive` is."""
    reduction = reduction_from(size_average, reduce, reduction)
    return _ops.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction)


@_overridable
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` under any `distance_function`."""
    if not anchor.dim() == positive.dim() == negative.dim():
        raise RuntimeError("triplet_margin_with_distance_loss: the three tensors must have as many dimensions")
    distance = _ops.pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    return _ops.triplet_margin_with_distance_loss(
        near, far, distance(positive, negative) if swap else None, margin, reduction
    )


@_overridable
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of each target, summed over its alignments with blanks and repeats."""
    lengths = (each.tolist() if isinstance(each, Tensor) else each for each in (input_lengths, target_lengths))
    return _ops.ctc_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity)


@dataclass
class LinearCrossEntropyOptions:
    """How PyTorch saves memory in `linear_cross_entropy`. Pullback accepts them, and computes the logits whole."""

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: dtype | None = None


@_overridable
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """The cross-entropy of a linear layer's result. `linear_weight` is [classes, ..., inputs]."""
    if input.dim() not in ((1, 2) if linear_weight.dim() == 2 else (2,)) or linear_weight.dim() < 2:
        raise RuntimeError(
            f"linear_cross_entropy: cannot apply a weight {list(linear_weight.shape)} to an input {list(input.shape)}"
        )
    if ignore_index is not None and target.is_floating_point():
        raise RuntimeError("linear_cross_entropy: ignore_index does not apply to a target of probabilities")
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = _ops.linear(input, linear_weight.flatten(0, -2), bias).unflatten(-1, linear_weight.shape[:-1])
    ignored = -100 if ignore_index is None else ignore_index
    return _ops.cross_entropy(
        logits, target, weight, ignore_index=ignored, reduction=reduction, label_smoothing=label_smoothing
    )

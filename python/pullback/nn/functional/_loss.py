"""Losses. Most also take `size_average` and `reduce`, the older spelling of `reduction`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._C import ops as _ops
from ..._dtypes import dtype
from ..._tensor import Tensor
from ...overrides import _overridable

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "cross_entropy",
    "ctc_loss",
    "hinge_embedding_loss",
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


def _loss(name: str, tensors: int, settings: str) -> Callable[..., Tensor]:
    """The op `name`, taking the `settings` in that order after its first arguments."""
    op, names = getattr(_ops, name), settings.split()

    def loss(*args: Any, size_average: bool | None = None, reduce: bool | None = None, **kwargs: Any) -> Tensor:
        if len(args) > tensors:
            named = dict(zip(names, args[tensors:], strict=False))
            if len(args) > tensors + len(names) or not named.keys().isdisjoint(kwargs):
                raise TypeError(f"{name}() takes {tensors} tensors and then, once each, {', '.join(names)}")
            return loss(*args[:tensors], **{"size_average": size_average, "reduce": reduce, **named, **kwargs})
        if size_average is not None or reduce is not None:
            kwargs["reduction"] = reduction_from(size_average, reduce, "mean")
        return op(*args, **kwargs)

    loss.__name__ = loss.__qualname__ = name
    loss.__doc__ = op.__doc__
    return _overridable(loss)


_REDUCTION = "size_average reduce reduction"

binary_cross_entropy = _loss("binary_cross_entropy", 2, f"weight {_REDUCTION}")
binary_cross_entropy_with_logits = _loss("binary_cross_entropy_with_logits", 2, f"weight {_REDUCTION} pos_weight")
cosine_embedding_loss = _loss("cosine_embedding_loss", 3, f"margin {_REDUCTION}")
cross_entropy = _loss("cross_entropy", 2, "weight size_average ignore_index reduce reduction label_smoothing")
hinge_embedding_loss = _loss("hinge_embedding_loss", 2, f"margin {_REDUCTION}")
kl_div = _loss("kl_div", 2, f"{_REDUCTION} log_target")
l1_loss = _loss("l1_loss", 2, f"{_REDUCTION} weight")
margin_ranking_loss = _loss("margin_ranking_loss", 3, f"margin {_REDUCTION}")
mse_loss = _loss("mse_loss", 2, f"{_REDUCTION} weight")
multi_margin_loss = _loss("multi_margin_loss", 2, f"p margin weight {_REDUCTION}")
multilabel_margin_loss = _loss("multilabel_margin_loss", 2, _REDUCTION)
multilabel_soft_margin_loss = _loss("multilabel_soft_margin_loss", 2, f"weight {_REDUCTION}")
nll_loss = _loss("nll_loss", 2, "weight size_average ignore_index reduce reduction")
poisson_nll_loss = _loss("poisson_nll_loss", 2, "log_input full size_average eps reduce reduction")
smooth_l1_loss = _loss("smooth_l1_loss", 2, f"{_REDUCTION} beta")
soft_margin_loss = _loss("soft_margin_loss", 2, _REDUCTION)
triplet_margin_loss = _loss("triplet_margin_loss", 3, f"margin p eps swap {_REDUCTION}")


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

"""The adaptive softmax, which spends little on rare classes."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._C import ops as _ops
from ..._dtypes import device, dtype
from ..._tensor import Tensor
from .container import ModuleList, Sequential
from .linear import Linear
from .module import Module


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax over the classes below the first cutoff and one entry for each later cluster, then within the cluster.

    Classes are numbered from the most frequent. Each cluster sees `div_value` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: device | str | None = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(a >= b or b != int(b) for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must be increasing integers from 1 to {n_classes - 1}, got {list(cutoffs)}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (first, end) in enumerate(itertools.pairwise(self.cutoffs), 1):
            sizes = in_features, int(in_features // div_value**depth), end - first
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in itertools.pairwise(sizes))))

    def reset_parameters(self) -> None:
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> Any:
        """The log-probability of each target as `output`, and minus their mean as `loss`."""
        if target_.dim() > 1 or input_.dim() == 0 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"{type(self).__name__}: an input {list(input_.shape)} does not fit a target {list(target_.shape)}"
            )
        rows, targets = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        if ((targets < 0) | (targets >= self.n_classes)).any():
            raise RuntimeError(f"{type(self).__name__}: targets must lie in [0, {self.n_classes - 1}]")
        entries, within = targets.clone(), rows.new_zeros(len(rows))
        for i, (first, end) in enumerate(itertools.pairwise(self.cutoffs)):
            members = ((targets >= first) & (targets < end)).nonzero().flatten()
            if len(members):
                entries[members] = self.shortlist_size + i
                found = _log_probability(self.tail[i](rows[members]), targets[members] - first)
                within = within.index_copy(0, members, found.to(within.dtype))
        output = _log_probability(self.head(rows), entries) + within
        return _ASMoutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        head = self.head(input).log_softmax(-1)
        shortlist, *clusters = head.split([self.shortlist_size, *[1] * self.n_clusters], -1)
        rest = (cluster + layers(input).log_softmax(-1) for cluster, layers in zip(clusters, self.tail, strict=True))
        return _ops.cat([shortlist, *rest], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row. The clusters are computed only for rows whose best entry is one of them."""
        best = self.head(input).argmax(1)
        unsure = best >= self.shortlist_size
        best[unsure] = self.log_prob(input[unsure]).argmax(1)
        return best


def _log_probability(logits: Tensor, classes: Tensor) -> Tensor:
    return -_ops.cross_entropy(logits, classes, reduction="none")

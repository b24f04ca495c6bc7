"""The losses that are composed of other ops."""

from ..rows import S, at, given, positive, t
from .composed_layers import layer

INSIDE = {"low": 0.1, "high": 0.9}
SIGNS = given([1, -1, 1], "int64")


def ctc(lib, scores, targets):
    return lib.nn.functional.ctc_loss(scores.log_softmax(-1), targets, [4, 3], [2, 1])


def weighted(name, keyword):
    """PyTorch does not differentiate weights."""
    return lambda lib, x, target: getattr(lib.nn.functional, name)(x, target, **{keyword: x.new_tensor([0.5, 2, 1])})


ROWS = [
    layer("huber_loss smooth_l1_loss", S(t(2, 3), t(2, 3)), S(t(3), t(3), reduction="none")),
    layer("huber_loss", S(t(3), t(3), "sum", 2.5)),
    layer("smooth_l1_loss", S(t(3), t(3), beta=2.5), S(t(3), t(3), size_average=False)),
    layer("binary_cross_entropy binary_cross_entropy_with_logits", S(t(2, 3, **INSIDE), t(2, 3, **INSIDE))),
    layer(
        "binary_cross_entropy_with_logits",
        S(t(2, 3), t(2, 3, **INSIDE)),
        call=weighted("binary_cross_entropy_with_logits", "pos_weight"),
    ),
    layer("kl_div", S(t(2, 2), positive(2, 2), reduction="batchmean"), S(t(3), t(3), reduction="sum", log_target=True)),
    layer("poisson_nll_loss", S(t(3), positive(3), full=True), S(positive(3), positive(3), log_input=False)),
    layer("gaussian_nll_loss", S(t(2, 2), t(2, 2), positive(2), full=True)),
    layer("soft_margin_loss multilabel_soft_margin_loss", S(t(2, 3), t(2, 3))),
    layer("hinge_embedding_loss", S(t(3), SIGNS)),
    layer("margin_ranking_loss", S(t(3), t(3), SIGNS, 0.5)),
    layer("cosine_embedding_loss", S(t(3, 2), t(3, 2), SIGNS)),
    layer("triplet_margin_loss triplet_margin_with_distance_loss", S(t(2, 2), t(2, 2), t(2, 2), margin=3.0, swap=True)),
    layer("multi_margin_loss", S(t(2, 3), at([0, 2]), p=2)),
    layer("multi_margin_loss", S(t(2, 3), at([0, 2])), call=weighted("multi_margin_loss", "weight")),
    layer("multilabel_margin_loss", S(t(2, 3), at([[2, -1, 0], [0, 1, -1]]))),
    layer("ctc_loss", S(t(4, 2, 3), at([[1, 1], [2, 0]])), call=ctc),
]

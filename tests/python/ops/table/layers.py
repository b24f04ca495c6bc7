"""The fused layers and the losses."""

from ..rows import Named, S, at, below, floats_only, given, positive, row, strided, t

REDUCTIONS = ("none", "mean", "sum")
QKV = (t(1, 2, 3, 2, low=-1, high=1), t(1, 2, 4, 2, low=-1, high=1), t(1, 2, 4, 3))
# The second query sees no key.
VISIBLE = given([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], "bool")


def with_constant_weight(name):
    """PyTorch does not differentiate class weights."""
    return lambda lib, x, target, weight, **options: getattr(lib.nn.functional, name)(
        x, target, lib.tensor(weight).to(x), **options
    )


ROWS = [
    row("softmax log_softmax", S(t(2, 3), 1), S(strided(2, 3, 2), -2), S(t(), 0)),
    row("softmax log_softmax", floats_only(S(t(0, 3), 1)), floats_only(S(t(2, 0), 1))),
    row("softmax log_softmax", S(t(2, 3), 0, dtype=Named("float64")), S(t(2, 2, 5), 1), floats_only(S(t(0, 4), 0))),
    row("layer_norm", S(t(2, 4), (4,)), S(t(2, 4), (4,), t(4), t(4)), S(t(4), [4], None, t(4), 0.1), S(t(0, 3), (3,))),
    row("layer_norm", S(strided(2, 2, 3), (2, 3), strided(2, 3)), S(t(2, 0), (0,))),
    row("embedding", S(below(4, 2, 3), t(4, 2)), S(at(1), strided(3, 2)), S(at([]), t(3, 2))),
    row("embedding", S(below(3, 4, dtype="int32"), t(3, 2))),
    row(
        "embedding",
        *(S(at([0, 2, 2, 1]), t(3, 2), 2), S(at([0, 2]), t(3, 2), padding_idx=-3)),
        without=["differences"],
        because="the padding row gets no gradient on purpose",
    ),
    row("one_hot", S(below(3, 2, 2), 4), S(at(1), 2), S(at([]), 3)),
    row("one_hot", S(at([0, 3, 1])), without=["meta", "vmap"], because="the largest label decides the shape"),
    row("dropout", S(t(2, 3), 0.0), S(t(3), 0.5, False), S(t(3), 1.0)),
    row(
        "cross_entropy nll_loss",
        *(S(t(4, 3), below(3, 4), reduction=reduction) for reduction in REDUCTIONS),
        *(
            S(t(3), at(1)),
            S(t(3), at([1])),
            S(strided(2, 3, 2), below(3, 2, 2), reduction="none"),
            S(t(0, 3), at([]), reduction="sum"),
        ),
        *(S(t(3, 3), at([0, -100, 2])), S(t(3, 3), at([0, 1, 2]), ignore_index=1)),
    ),
    *(
        row(
            name,
            *(S(t(4, 3), at([0, 1, -100, 1]), [0.5, 2, 1], reduction=reduction) for reduction in REDUCTIONS),
            call=with_constant_weight(name),
        )
        for name in ("cross_entropy", "nll_loss")
    ),
    row("cross_entropy", S(t(3, 3), at([0, -100, 2]), label_smoothing=0.2), S(t(2, 3), positive(2, 3, high=1))),
    row("cross_entropy", S(t(2, 3, 2), positive(2, 3, 2, high=1), reduction="none", label_smoothing=0.1)),
    row(
        "cross_entropy",
        S(t(3, 3), at([0, -100, 1]), [0.5, 2, 1], label_smoothing=0.2),
        S(t(2, 3), positive(2, 3, high=1), [0.5, 2, 1]),
        call=with_constant_weight("cross_entropy"),
    ),
    row("mse_loss l1_loss", *(S(t(2, 3), strided(2, 3), reduction=each) for each in REDUCTIONS), S(t(), t())),
    row(
        "scaled_dot_product_attention",
        *(S(*QKV), S(*QKV, is_causal=True), S(*QKV, scale=0.3), S(*QKV, VISIBLE), S(*QKV, t(2, 1, 4))),
        S(strided(3, 2, low=-1, high=1), strided(3, 2, low=-1, high=1), strided(3, 2), is_causal=True),
        S(t(2, 2, 2, low=-1, high=1), t(1, 3, 2, low=-1, high=1), t(1, 3, 1)),
        S(t(1, 4, 2, 2, low=-1, high=1), *QKV[1:], enable_gqa=True),
        floats_only(S(t(1, 1, 0, 2), t(1, 1, 2, 2), t(1, 1, 2, 2))),
        floats_only(S(t(1, 1, 2, 2), t(1, 1, 0, 2), t(1, 1, 0, 2))),
    ),
]

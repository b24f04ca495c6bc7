"""The activations, norms, image ops and sequence layers that are composed of other ops."""

import torch

import pullback

from ..rows import INTEGERS, S, at, below, given, positive, row, strided, t

HALVES = ("float16", "bfloat16")
UNIT = {"low": -1, "high": 1}


def functional(name):
    return lambda lib, *args, **kwargs: getattr(lib.nn.functional, name)(*args, **kwargs)


def layer(names, *samples, call=None, without=(), because=None):
    """In float32 and float64. Halves are rounded at other points than in PyTorch, and most layers refuse integers."""
    rows = []
    for name in names.split():
        exempt = [each.without(*HALVES, *INTEGERS, "bool", because=layer.__doc__) for each in samples]
        rows += row(name, *exempt, call=call or functional(name), without=without, because=because)
    return rows


# Made here, because drawing their first weights is not allowed under `vmap`.
MODULES = {
    (lib, kind): getattr(lib.nn, kind)(2, 2, bias=kind != "RNNCell")
    for lib in (pullback, torch)
    for kind in ("LSTM", "GRU", "RNNCell")
}


def recurrent(lib, x, *weights, kind):
    module = MODULES[lib, kind]
    names = [name for name, _ in module.named_parameters()]
    output = lib.func.functional_call(module, dict(zip(names, weights, strict=True)), x)
    return lib.utils._pytree.tree_leaves(output)


def cell_weights(gates):
    return t(2 * gates, 2, **UNIT), t(2 * gates, 2, **UNIT), t(2 * gates), t(2 * gates)


def multi_head(lib, x, weight, output, **options):
    function = lib.nn.functional.multi_head_attention_forward
    results = function(x, x, x, 2, 2, weight, None, None, None, False, 0.0, output, None, **options)
    return [result for result in results if result is not None]


def bags(lib, weight, **options):
    ids, offsets = (lib.tensor(values, device=weight.device) for values in ([0, 2, 2, 1], [0, 1, 1]))
    return lib.nn.functional.embedding_bag(ids, weight, offsets, **options)


def bags_of_rows(lib, weight, **options):
    """Scaling by frequency looks the rows up first. It changes nothing here, since no id repeats."""
    ids, offsets = (lib.tensor(values, device=weight.device) for values in ([0, 2, 1], [0, 1, 1]))
    return lib.nn.functional.embedding_bag(ids, weight, offsets, scale_grad_by_freq=True, **options)


def top_level(name):
    return lambda lib, *args: getattr(lib, name)(*args)


ROWS = [
    row("elu celu selu mish hardtanh relu6 hardswish", S(t(2, 4, low=-7, high=7))),
    row(
        "hardsigmoid",
        S(t(2, 4, low=-7, high=7)),
        without=["oracle's gradients"],
        because="PyTorch's slope is a float32",
    ),
    row("logsigmoid softsign tanhshrink hardshrink softshrink glu", S(strided(2, 4))),
    row("elu celu hardshrink softshrink", S(t(4), 0.75)),
    row("threshold", S(t(4), 1, -2)),
    row("rrelu", S(t(4), 0.1, 0.3)),
    layer("prelu", S(t(2, 3, 2), t(3)), S(t(3), t(1))),
    layer("alpha_dropout feature_alpha_dropout", S(t(2, 2), 0.5, False), S(t(2, 2), 1.0, True)),
    layer("feature_dropout", S(t(1, 2, 1, 2), 1.0), call=functional("dropout2d")),
    layer("gumbel_softmax", S(t(2, 3), hard=True), without=["elements"], because="it is random"),
    layer("normalize", S(t(2, 3)), S(t(2, 3), 1.5, 0)),
    layer("cosine_similarity pairwise_distance", S(t(2, 3), t(1, 3))),
    layer("pdist", S(t(3, 2))),
    layer("bilinear", S(t(2, 2), t(2, 3), t(2, 2, 3), t(2))),
    layer("rms_norm", S(t(2, 3), (3,), t(3))),
    layer("group_norm", S(t(2, 4, 2), 2, t(4), t(4))),
    layer("instance_norm", S(t(2, 2, 3), weight=t(2))),
    layer("local_response_norm", S(t(1, 3, 2), 2, 0.5)),
    layer(
        "weight_norm",
        S(t(2, 3), t(2, 1), 0),
        call=top_level("_weight_norm"),
        without=["oracle's gradients"],
        because="PyTorch keeps the norms in float32",
    ),
    layer("norm_except_dim", S(t(2, 3), 2, 1), call=top_level("norm_except_dim")),
    layer(
        "native_layer_norm",
        S(t(2, 3), [3], t(3), t(3), 0.1),
        call=top_level("native_layer_norm"),
        without=["differences"],
        because="the statistics are constants",
    ),
    layer(
        "native_group_norm",
        S(t(1, 2, 2), t(2), t(2), 1, 2, 2, 1, 0.1),
        call=top_level("native_group_norm"),
        without=["differences"],
        because="the statistics are constants",
    ),
    layer(
        "native_batch_norm",
        S(t(3, 2), t(2), t(2), None, None, True, 0.1, 0.1),
        call=top_level("native_batch_norm"),
        without=["differences"],
        because="the statistics are constants",
    ),
    layer("pad", *(S(t(1, 2, 3), (2, -1, 1, 0), mode) for mode in ("reflect", "replicate", "circular"))),
    layer("pixel_shuffle pixel_unshuffle channel_shuffle", S(t(1, 4, 2, 2), 2)),
    layer("im2col", S(t(1, 2, 2, 3), 2, padding=(1, 0)), call=functional("unfold")),
    layer("col2im", S(t(4, 4), (2, 3), 2, padding=(1, 0), stride=(2, 1)), call=functional("fold")),
    layer("interpolate", *(S(t(1, 1, 2, 3), (3, 2), mode=mode) for mode in ("nearest", "area", "bilinear", "bicubic"))),
    layer(
        "interpolate",
        S(t(1, 1, 3), scale_factor=1.7, mode="linear"),
        S(t(1, 1, 3, 4), 2, mode="bilinear", antialias=True),
    ),
    layer("grid_sample", S(t(1, 1, 2, 3), t(1, 1, 2, 2, low=-1.5, high=1.5), "bilinear", "reflection", False)),
    layer("affine_grid", S(t(1, 2, 3), (1, 1, 2, 3), False)),
    layer("max_pool3d_with_indices avg_pool3d", S(t(1, 1, 3, 2, 3), 2, 1, (1, 0, 0))),
    layer("adaptive_avg_pool3d", S(t(1, 3, 2, 2), (2, 1, 2))),
    layer("adaptive_max_pool", S(t(1, 3, 4), (2, 3), True), call=functional("adaptive_max_pool2d")),
    layer(
        "fractional_max_pool",
        S(t(1, 1, 3, 5), 2, (2, 3), _random_samples=t(1, 1, 2, low=0, high=1)),
        call=functional("fractional_max_pool2d"),
    ),
    layer("max_unpool", S(t(1, 2), at([[1, 2]]), 2), call=functional("max_unpool1d")),
    layer("lp_pool", S(positive(1, 5), 3, 2), call=functional("lp_pool1d")),
    layer("embedding_bag", *(S(t(3, 2), mode=mode) for mode in ("sum", "mean", "max")), call=bags),
    layer("embedding_bag", S(t(3, 2), mode="sum", per_sample_weights=t(4), padding_idx=0), call=bags),
    layer("reduce_bags", S(t(3, 2), mode="sum"), S(t(3, 2), mode="mean"), call=bags_of_rows),
    layer(
        "scale_grad_by_freq",
        S(below(2, 4), t(2, 2), scale_grad_by_freq=True),
        call=functional("embedding"),
        without=["differences"],
        because="the gradient is scaled on purpose",
    ),
    layer(
        "embedding_renorm",
        S(given([[3.0, 4.0], [0.1, 0.2]])),
        call=lambda lib, weight: lib.embedding_renorm_(
            weight.detach().clone(), lib.arange(2, device=weight.device), 1.0, 2.0
        ),
        without=["differences"],
        because="autograd does not see it",
    ),
    layer(
        "recurrent",
        *(S(t(2, 1, 2), *cell_weights(gates), kind=kind) for kind, gates in (("LSTM", 4), ("GRU", 3))),
        call=recurrent,
        without=["vmap"],
        because="a loop over all subsets of five tensors is slow; the layers' tests cover it",
    ),
    layer("recurrent_step", S(t(1, 2), *cell_weights(1)[:2], kind="RNNCell"), call=recurrent),
    layer(
        "multi_head_attention_forward",
        *(S(t(2, 1, 2, **UNIT), t(6, 2, **UNIT), t(2, 2), need_weights=wanted) for wanted in (True, False)),
        call=multi_head,
    ),
]

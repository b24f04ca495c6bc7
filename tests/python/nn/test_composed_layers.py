"""The layers beyond the basic ones: their state, results, gradients and text, against the oracle."""

import copy
import pickle

import pytest
from side_by_side import agrees, fails_alike, seeded, values

import pullback
from pullback import nn

IMAGE, VOLUME = (2, 4, 4, 6), (1, 2, 4, 4, 4)
PLAIN = """ELU CELU SELU Mish ReLU6 Hardtanh Hardsigmoid Hardswish Hardshrink Softshrink Softsign
    Tanhshrink LogSigmoid GLU PReLU Softmax2d"""
LAYERS = [
    *((name, (), {}, IMAGE) for name in PLAIN.split()),
    *((f"{kind}Pad2d", ((1, 2, 0, 1),), {}, IMAGE) for kind in ("Zero", "Reflection", "Replication", "Circular")),
    *(("Conv2d", (4, 2, (3, 2)), {"padding": "same", "padding_mode": mode}, IMAGE) for mode in ("reflect", "circular")),
    *(
        (name, (2,), {}, IMAGE)
        for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle", "Unfold", "LocalResponseNorm")
    ),
    *((f"{kind}Pool3d", (2,), {}, VOLUME) for kind in ("Max", "Avg", "AdaptiveMax", "AdaptiveAvg")),
    ("Conv1d", (4, 2, 3), {"padding": 2, "padding_mode": "replicate"}, (2, 4, 5)),
    ("ConstantPad1d", (2, 0.5), {}, (2, 3)),
    ("Threshold", (0.1, 2.0), {}, IMAGE),
    ("Softmin", (1,), {}, IMAGE),
    ("RMSNorm", (6,), {}, IMAGE),
    ("GroupNorm", (2, 4), {}, IMAGE),
    ("InstanceNorm2d", (4,), {"affine": True, "track_running_stats": True}, IMAGE),
    ("InstanceNorm1d", (2,), {}, (2, 5)),
    ("Upsample", (), {"scale_factor": 2}, IMAGE),
    ("UpsamplingBilinear2d", ((5, 3),), {}, IMAGE),
    ("Fold", ((3, 3), 2), {}, (2, 8, 4)),
    ("LPPool2d", (2, 2), {}, IMAGE),
]


@pytest.mark.parametrize(("name", "args", "kwargs", "shape"), LAYERS)
def test_layer_follows_the_oracle(name, args, kwargs, shape):
    def scenario(lib):
        layer, x = seeded(lib, getattr(lib.nn, name)(*args, **kwargs)), values(lib, *shape).requires_grad_()
        y = layer(x)
        return repr(layer), y, lib.autograd.grad(y.sin().sum(), [x, *layer.parameters()]), layer.state_dict()

    agrees(scenario)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["MSE", "L1", "SmoothL1", "BCE", "BCEWithLogits", "KLDiv", "PoissonNLL", "SoftMargin"])
@pytest.mark.parametrize("settings", [{}, {"size_average": False}, {"reduce": False}])
def test_losses_take_the_older_spelling_of_reduction(name, settings):
    agrees(lambda lib: getattr(lib.nn, f"{name}Loss")(**settings)(*values(lib, 2, 2, 3).sigmoid()))


def test_binary_cross_entropy_of_a_saturated_sigmoid_has_finite_gradients():
    def scenario(lib):
        logits = lib.tensor([-800.0, 800.0, -800.0, 800.0], dtype=lib.float64, requires_grad=True)
        loss = lib.nn.functional.binary_cross_entropy(logits.sigmoid(), logits.new_tensor([0, 0, 1, 1]))
        return loss, lib.autograd.grad(loss, logits)

    agrees(scenario)


def test_embeddings_renormalize_and_reduce_bags():
    def scenario(lib):
        table, bags = (
            seeded(lib, lib.nn.Embedding(4, 3, max_norm=1.0)),
            seeded(lib, lib.nn.EmbeddingBag(4, 3, padding_idx=1)),
        )
        ids = lib.tensor([[0, 1], [3, 3]])
        return table(ids), table.weight, bags(ids), bags(ids.flatten(), lib.tensor([0, 3]))

    agrees(scenario)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib: lib.nn.BCELoss()(lib.tensor([1.5]), lib.tensor([1.0])), "between 0 and 1"),
        (lambda lib: lib.nn.BCEWithLogitsLoss()(lib.ones(2, 1), lib.ones(2)), "same as the input"),
        (lambda lib: lib.nn.ReflectionPad1d(3)(lib.ones(1, 3)), "cannot pad"),
        (lambda lib: lib.nn.GroupNorm(3, 4), "3 groups"),
        (lambda lib: lib.nn.Upsample(2, mode="bilinear")(lib.ones(1, 1, 3)), "does not apply"),
        (lambda lib: lib.nn.EmbeddingBag(3, 2)(lib.tensor([0, 1]), lib.tensor([1])), "start at 0"),
    ],
)
def test_bad_input_is_refused(scenario, message):
    fails_alike(scenario, message)


def test_channel_dropout_drops_whole_channels():
    kept = nn.Dropout2d(0.5)(pullback.ones(20, 20, 2, 2)).flatten(2)
    assert kept.amax(2).equal(kept.amin(2)) and set(kept.flatten().tolist()) == {0, 2}


def test_alpha_dropout_keeps_the_mean_and_variance():
    pullback.manual_seed(0)
    y = nn.AlphaDropout(0.3)(pullback.randn(40_000))
    assert (y.mean().item(), y.var().item()) == pytest.approx((0, 1), abs=0.03)


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (4, 2, 2)])
def test_orthogonal_weights_are_orthonormal(shape):
    matrix = nn.init.orthogonal_(pullback.empty(shape), gain=2).flatten(1)
    gram = matrix @ matrix.T if shape[0] <= matrix.shape[1] else matrix.T @ matrix
    assert gram.allclose(4 * pullback.eye(len(gram)), atol=1e-5)


def test_other_initializers():
    agrees(lambda lib: lib.nn.init.dirac_(lib.empty(6, 2, 3, 2), groups=2))
    pullback.manual_seed(0)
    draws = nn.init.trunc_normal_(pullback.empty(20_000), a=0, b=9)
    assert draws.min() >= 0 and draws.mean().item() == pytest.approx(0.7979, abs=0.02)
    assert nn.init.sparse_(pullback.empty(10, 3), 0.25).eq(0).sum(0).tolist() == [3, 3, 3]


def test_state_dict_hooks_rename_keys_in_both_directions():
    def scenario(lib):
        layer, seen = seeded(lib, lib.nn.Linear(2, 1)), []
        model = lib.nn.Sequential(layer)
        layer.register_state_dict_pre_hook(lambda module, prefix, keep_vars: seen.append(prefix))
        layer.register_state_dict_post_hook(lambda module, state, prefix, _: state.update({"0.b": state.pop("0.bias")}))
        layer._register_load_state_dict_pre_hook(lambda state, *_: state.update({"0.bias": state.pop("0.b") + 1}))
        model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.clear())
        state = model.state_dict()
        model.load_state_dict({**state, "stray": 1})
        return seen, list(state), dict(state._metadata), layer.bias

    agrees(scenario)


def test_a_model_of_many_layers_survives_pickling_and_copying():
    model = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8), nn.GRU(4, 2)).eval()
    x = pullback.randn(3, 2, 4)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin(x)[0].equal(model(x)[0])


def test_lazy_layers_take_their_sizes_from_an_input_or_a_state():
    def scenario(lib):
        def build():
            n = lib.nn
            return n.Sequential(
                n.LazyConv2d(4, 2, groups=2), n.LazyBatchNorm2d(), n.Flatten(), n.LazyLinear(3)
            ).double()

        model, loaded, x = build(), build(), values(lib, *IMAGE)
        early = list(model.parameters())
        model(x)
        loaded.load_state_dict(model.state_dict())
        same = [a is b for a, b in zip(early, model.parameters(), strict=True)]
        return repr(model), same, [type(each).__name__ for each in early], loaded(x).equal(model(x))

    agrees(scenario)


def test_synchronized_batch_norm_is_plain_on_one_rank():
    plain, x = nn.Sequential(seeded(pullback, nn.BatchNorm2d(4))), values(pullback, *IMAGE)
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain))
    assert type(converted[0]) is nn.SyncBatchNorm and converted(x).equal(plain(x))


def test_the_adaptive_softmax_is_the_oracles():
    def scenario(lib):
        layer, x = seeded(lib, lib.nn.AdaptiveLogSoftmaxWithLoss(8, 12, [3, 7], 2.0, True)), values(lib, 6, 8)
        result = layer(x, lib.tensor([0, 2, 3, 6, 11, 1]))
        result.loss.backward()
        alone = layer(x[0], lib.tensor(8))
        return result, alone, layer.log_prob(x), layer.predict(x), {k: p.grad for k, p in layer.named_parameters()}

    agrees(scenario)
    fails_alike(lambda lib: lib.nn.AdaptiveLogSoftmaxWithLoss(8, 12, [7, 3]), "increasing")
    fails_alike(lambda lib: lib.nn.AdaptiveLogSoftmaxWithLoss(8, 12, [3])(lib.ones(1, 8), lib.tensor([12])), "lie in")

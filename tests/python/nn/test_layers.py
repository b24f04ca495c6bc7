"""Each layer's and loss's values, gradients and settings."""

import pytest
from side_by_side import agrees, fails_alike, seeded, values

import pullback
from pullback import nn

LAYERS = [
    ("Identity", {"ignored": 1}),
    ("Flatten", {}),
    ("Unflatten", {"dim": -1, "unflattened_size": (2, 2)}),
    ("Linear", {"in_features": 4, "out_features": 5}),
    ("Linear", {"in_features": 4, "out_features": 5, "bias": False}),
    ("LayerNorm", {"normalized_shape": 4}),
    ("LayerNorm", {"normalized_shape": [3, 4], "eps": 0.1, "bias": False}),
    ("LayerNorm", {"normalized_shape": 4, "elementwise_affine": False}),
    ("Dropout", {"p": 0.0}),
    ("ReLU", {}),
    ("ReLU", {"inplace": True}),
    ("LeakyReLU", {"negative_slope": 0.2}),
    ("LeakyReLU", {"inplace": True}),
    ("SiLU", {}),
    ("SiLU", {"inplace": True}),
    ("Tanh", {}),
    ("Sigmoid", {}),
    ("GELU", {}),
    ("GELU", {"approximate": "tanh"}),
    ("Softplus", {"beta": 2.0, "threshold": 1.0}),
    ("Softmax", {"dim": 1}),
    ("Softmax", {}),
    ("LogSoftmax", {"dim": -1}),
]


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize(("name", "settings"), LAYERS, ids=str)
def test_a_layer_computes_and_prints_as_the_oracle_does(name, settings):
    def scenario(lib):
        layer, leaf = seeded(lib, getattr(lib.nn, name)(**settings)), values(lib, 2, 3, 4).requires_grad_()
        given = leaf.clone()
        output = layer(given)
        output.backward(values(lib, *output.shape, seed=1))
        return repr(layer), output, given, leaf.grad, {key: p.grad for key, p in layer.named_parameters()}

    agrees(scenario)


@pytest.mark.parametrize("settings", [{}, {"padding_idx": -1}, {"padding_idx": 0, "sparse": True}], ids=str)
def test_embedding_looks_up_rows_and_spares_the_padding(settings):
    def scenario(lib):
        table = seeded(lib, lib.nn.Embedding(4, 2, **settings))
        output = table(lib.tensor([[3, 0], [1, 3]]))
        output.backward(values(lib, 2, 2, 2))
        return repr(table), output, table.weight.grad

    agrees(scenario)


def test_a_pretrained_embedding_is_frozen_and_keeps_its_padding_row():
    agrees(lambda lib: lib.nn.Embedding.from_pretrained(values(lib, 3, 2), padding_idx=1).weight)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", ["MSELoss", "L1Loss"])
def test_regression_losses(name, reduction):
    agrees(lambda lib: getattr(lib.nn, name)(reduction=reduction)(values(lib, 3, 2), values(lib, 3, 2, seed=1)))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("name", "settings"), [("NLLLoss", {}), ("CrossEntropyLoss", {"label_smoothing": 0.1})])
def test_class_losses(name, settings, reduction):
    def scenario(lib):
        loss = getattr(lib.nn, name)(values(lib, 3).abs(), ignore_index=1, reduction=reduction, **settings)
        return loss(values(lib, 4, 3), lib.tensor([0, 1, 2, 2])), loss.state_dict()

    agrees(scenario)


def test_padding_adds_a_constant():
    agrees(lambda lib: lib.nn.functional.pad(values(lib, 2, 3), (1, 2, 0, 1), value=7.0))


@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_acts_only_while_training(inplace):
    layer, ones = nn.Dropout(0.75, inplace), pullback.ones(1000)
    assert set(layer.eval()(ones).tolist()) == {1}
    output = layer.train()(ones)
    assert set(output.tolist()) == {0, 4}
    assert (output is ones) == inplace


def test_first_weights():
    pullback.manual_seed(0)
    linear, norm, table = nn.Linear(400, 100), nn.LayerNorm(2), nn.Embedding(100, 100, padding_idx=3)
    for weight in linear.parameters():
        assert 0.045 < weight.abs().max().item() <= 0.05
    assert (norm.weight.tolist(), norm.bias.tolist()) == ([1, 1], [0, 0])
    assert table.weight.std().item() == pytest.approx(1, abs=0.05)
    assert not table.weight[3].any()


def test_bad_settings_are_refused():
    fails_alike(lambda lib: lib.nn.Dropout(1.5), "between 0 and 1")
    fails_alike(lambda lib: lib.nn.Embedding(3, 2, padding_idx=3), "padding_idx 3")

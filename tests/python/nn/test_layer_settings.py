"""How layers take, check and show their settings."""

import importlib
from collections import OrderedDict

import pytest
from side_by_side import agrees, fails_alike, values


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.Embedding(3, 2, 1, max_norm=1.0, norm_type=1.0, scale_grad_by_freq=True, sparse=True),
        lambda nn: nn.EmbeddingBag(3, 2, max_norm=1.0, norm_type=1.0, scale_grad_by_freq=True, padding_idx=1),
        lambda nn: nn.RNNCell(2, 2, bias=False, nonlinearity="relu"),
        lambda nn: nn.MaxUnpool2d(2),
        lambda nn: nn.ZeroPad2d(1),
    ],
)
def test_a_layer_shows_its_settings(build):
    agrees(lambda lib: repr(build(lib.nn)))


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib: lib.nn.FractionalMaxPool2d(2, output_size=2, output_ratio=0.5), "one of the two"),
        (lambda lib: lib.nn.Softmax2d()(values(lib, 1, 1, 2, 2, 2)), "3D or 4D"),
        (lambda lib: lib.nn.Embedding.from_pretrained(values(lib, 3)), "expected a matrix"),
        (lambda lib: lib.nn.ParameterDict().popitem(), "empty"),
    ],
)
def test_what_does_not_fit_is_refused(scenario, message):
    fails_alike(scenario, message)


def test_a_pretrained_bag_takes_every_setting_by_position():
    def scenario(lib):
        bag = lib.nn.EmbeddingBag.from_pretrained(values(lib, 3, 2), True, None, 2.0, False, "sum", False, True, 1)
        return bag(lib.tensor([0, 1, 2]), lib.tensor([0, 2, 3]))

    agrees(scenario)


def test_a_lazy_layer_loads_the_state_of_one_that_has_seen_no_input():
    def scenario(lib):
        def build():
            return lib.nn.Sequential(lib.nn.LazyConv1d(2, 1), lib.nn.LazyLinear(4))

        model = build()
        model.load_state_dict(build().state_dict())
        return model(lib.ones(1, 3, 5)).shape

    agrees(scenario)


def test_removing_a_prefix_keeps_each_modules_version():
    def scenario(lib):
        state = lib.nn.Sequential(OrderedDict(module=lib.nn.Sequential(lib.nn.BatchNorm1d(1)))).state_dict()
        utils = importlib.import_module(f"{lib.__name__}.nn.modules.utils")
        utils.consume_prefix_in_state_dict_if_present(state, "module.")
        return list(state), state._metadata

    agrees(scenario)


def test_a_packed_sequence_converts_its_data():
    agrees(lambda lib: lib.nn.utils.rnn.pack_sequence([lib.ones(2)]).double().data)

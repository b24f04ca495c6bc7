"""Helpers, import paths and printed forms that scripts lean on."""

import importlib

import pytest
from side_by_side import agrees, fails_alike, seeded, values

import pullback


@pytest.mark.parametrize("kind", ["hann", "hamming", "blackman", "bartlett", "kaiser"])
def test_windows_are_the_oracles(kind):
    def scenario(lib):
        window = getattr(lib, f"{kind}_window")
        return [window(length, periodic, dtype=lib.float64) for length in (0, 1, 2, 7) for periodic in (True, False)]

    agrees(scenario)
    fails_alike(lambda lib: getattr(lib, f"{kind}_window")(-1), "at least 0")


@pytest.mark.parametrize(
    "scenario",
    [
        lambda lib: repr(values(lib, 2, 3).max(1)),
        lambda lib: repr(values(lib, 2, 2).float().to_sparse()),
        lambda lib: values(lib, 2, 3).t().apply_(lambda x: 2 * x),
        lambda lib: lib.real(values(lib, 2)),
        lambda lib: lib.nn.GRU(2, 2, bidirectional=True)._flat_weights_names,
        lambda lib: lib.nn.modules.utils._ntuple(3)(2),
        lambda lib: str(lib.nn.utils.skip_init(lib.nn.Linear, 2, 3).weight.device),
        lambda lib: importlib.import_module(f"{lib.__name__}.nn.common_types")._size_2_t is None,
        lambda lib: lib._utils._flatten_dense_tensors([values(lib, 2, 2), values(lib, 3)]),
        lambda lib: lib._utils._unflatten_dense_tensors(values(lib, 7), [values(lib, 2, 2), values(lib, 3)]),
    ],
)
def test_a_helper_gives_what_the_oracles_does(scenario):
    agrees(scenario)


def test_data_parallel_calls_the_module():
    assert pullback.nn.parallel.data_parallel(pullback.nn.ReLU(), pullback.tensor([-1.0, 2.0])).tolist() == [0, 2]


def test_is_exporting_holds_only_within_export():
    seen = []

    class Probe(pullback.nn.Module):
        def forward(self, x):
            seen.append(pullback.compiler.is_exporting())
            return x + 1

    pullback.export.export(Probe(), (pullback.ones(2),))
    Probe()(pullback.ones(2))
    assert seen == [True, False]


def test_a_program_can_build_a_layer_on_the_base_of_convolutions():
    def scenario(lib):
        class Reflected(lib.nn.modules.conv._ConvNd):
            def forward(self, x):
                padded = lib.nn.functional.pad(x, self._reversed_padding_repeated_twice, "reflect")
                return lib.nn.functional.conv2d(padded, self.weight, self.bias, groups=self.groups)

        layer = Reflected(2, 4, (3, 3), (1, 1), (1, 2), (1, 1), False, (0, 0), 2, True, "zeros")
        return repr(layer), seeded(lib, layer)(values(lib, 1, 2, 4, 4))

    agrees(scenario)


def test_a_leaf_spec_is_a_class_and_nothing_is_being_traced():
    pytree = pullback.utils._pytree
    leaf, tree = (pytree.tree_flatten(each)[1] for each in (1, [1]))
    assert isinstance(leaf, pytree.LeafSpec) and not isinstance(tree, pytree.LeafSpec) and leaf == pytree.LeafSpec()
    assert pullback._C._get_tracing_state() is None


def test_a_generator_says_why_it_refuses_a_state():
    for data, reason in [
        ([2] * 33, "version 2.*version 1"),
        ([255] * 5056, "no valid state"),
        ([1] * 9, r"\[9\]"),
        ([], r"\[0\]"),
    ]:
        with pytest.raises(RuntimeError, match=reason):
            pullback.Generator().set_state(pullback.tensor(data, dtype=pullback.uint8))
    fails_alike(lambda lib: lib.Generator().set_state(lib.ones(17)), "uint8")


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"])
@pytest.mark.filterwarnings("error")
def test_a_loss_warns_its_caller_when_it_broadcasts(name):
    def scenario(lib):
        loss, column = getattr(lib.nn.functional, name), values(lib, 3, 1)
        with pytest.warns(UserWarning, match="target size .* different to the input size") as seen:
            broadcast = loss(column, values(lib, 3, seed=1))
        return broadcast, loss(column, 2 * column), [warning.filename for warning in seen]

    agrees(scenario)


def test_a_scaler_refuses_float16_gradients():
    def scenario(lib):
        weight, scaler = lib.ones(2, dtype=lib.float16, requires_grad=True), lib.amp.GradScaler("cpu", 4.0)
        scaler.scale(weight.sum()).backward()
        scaler.step(lib.optim.SGD([weight]))

    fails_alike(scenario, "FP16 gradients")


def test_the_settings_of_a_scaler_can_change():
    def scenario(lib):
        scaler = lib.amp.GradScaler("cpu")
        scaler.set_growth_factor(3.0)
        scaler.set_backoff_factor(0.25)
        scaler.set_growth_interval(5)
        return scaler.state_dict()

    agrees(scenario)

"""Saving, loading and converting a module's state."""

import pytest
from side_by_side import agrees, fails_alike, seeded, values

import pullback
from pullback import nn


def model(lib):
    net = lib.nn.Sequential(lib.nn.Linear(3, 2), lib.nn.LayerNorm(2))
    net.register_buffer("count", lib.tensor(4))
    net.register_buffer("cache", lib.ones(2), persistent=False)
    return seeded(lib, net)


@pytest.mark.parametrize("options", [{}, {"prefix": "net."}, {"keep_vars": True}], ids=str)
def test_state_dict_holds_parameters_and_persistent_buffers(options):
    agrees(lambda lib: model(lib).state_dict(**options))


@pytest.mark.parametrize("assign", [False, True])
def test_loading_copies_or_adopts_and_lists_the_keys_that_do_not_match(assign):
    def scenario(lib):
        net = model(lib)
        before = net[0].bias
        state = {"0.bias": lib.ones(2), "count": lib.tensor(9), **dict.fromkeys(["cache", "0.x", "7.y"], lib.ones(2))}
        keys = net.load_state_dict(state, strict=False, assign=assign)
        return keys.missing_keys, keys.unexpected_keys, net[0].bias is before, net.state_dict(keep_vars=True)

    agrees(scenario)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lib, state: state.pop("1.bias"), "Missing.*1.bias"),
        (lambda lib, state: state.update(stray=lib.ones(1)), "Unexpected.*stray"),
        (lambda lib, state: state.update(count=lib.ones(3)), r"size mismatch for count: got \[3\]"),
        (lambda lib, state: state.update(count=3), "count must be a tensor"),
    ],
)
def test_strict_loading_names_what_is_wrong(change, message):
    def scenario(lib):
        state = model(lib).state_dict()
        change(lib, state)
        model(lib).load_state_dict(state)

    fails_alike(scenario, message)


def test_extra_state_travels_with_the_tensors():
    def scenario(lib):
        class Tagged(lib.nn.Module):
            def get_extra_state(self):
                return "saved"

            def set_extra_state(self, state):
                self.tag = state

        net = lib.nn.Sequential(Tagged())
        return net.state_dict(), repr(net.load_state_dict(net.state_dict())), net[0].tag

    agrees(scenario)


@pytest.mark.parametrize(
    "convert",
    [
        lambda lib, net: net.float(),
        lambda lib, net: net.to("cpu", lib.float32),
        lambda lib, net: net.to(dtype=lib.float32),
        lambda lib, net: net.to(lib.ones(1)),
        lambda lib, net: net.type(lib.float32),
        lambda lib, net: net.cpu(),
    ],
)
def test_conversion_keeps_parameter_objects_and_converts_their_gradients(convert):
    def scenario(lib):
        net = model(lib)
        weight = net[0].weight
        weight.grad = values(lib, 2, 3)
        return convert(lib, net) is net, net[0].weight is weight, weight.grad, net.cache, net.state_dict()

    agrees(scenario)


def test_conversion_to_integers_is_refused():
    fails_alike(lambda lib: model(lib).to(lib.int64), "floating")


def test_a_model_moves_to_meta_and_back():
    net = model(pullback).to("meta")
    assert all(tensor.is_meta for tensor in net.state_dict().values())
    net.to_empty(device="cpu").load_state_dict(model(pullback).state_dict())
    assert isinstance(net[0].weight, nn.Parameter)
    assert net[0].weight.tolist() == model(pullback)[0].weight.tolist()


@pytest.mark.parametrize("wrap", [lambda module: module, pullback.compile], ids=["plain", "compiled"])
def test_the_keys_of_pytorchs_compiled_modules_load(wrap):
    versions = []

    class Norm(pullback.nn.BatchNorm1d):
        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            versions.append(metadata["version"])
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    # What PyTorch gives for `compile(Sequential(compile(BatchNorm1d(2))))`.
    source = pullback.nn.BatchNorm1d(2)
    source.running_mean.fill_(3)
    state = source.state_dict(prefix="_orig_mod.0._orig_mod.")
    state._metadata = {"": {"version": 1}, "_orig_mod.0": {"version": 1}, "_orig_mod.0._orig_mod": {"version": 2}}
    model = wrap(pullback.nn.Sequential(wrap(Norm(2))))
    model.load_state_dict(state)
    assert model[0].running_mean.tolist() == [3, 3] and versions == [2]
    both = {**model.state_dict(), "_orig_mod.0.bias": source.bias}
    state.clear()
    state.update(both)
    assert model.load_state_dict(state, strict=False).unexpected_keys == ["_orig_mod.0.bias"]


def test_a_child_that_is_named_like_a_compiled_one_keeps_its_keys():
    model = pullback.nn.Sequential(pullback.nn.ModuleDict({"_orig_mod": pullback.nn.Linear(1, 1)}))
    assert model.load_state_dict(model.state_dict()) == ([], [])


@pytest.mark.parametrize("assign", [False, True])
def test_a_vector_of_one_element_loads_into_a_scalar(assign):
    def scenario(lib):
        net = model(lib)
        net.load_state_dict({**net.state_dict(), "count": lib.tensor([7])}, assign=assign)
        return net.count

    agrees(scenario)


def test_an_overridden_to_may_call_cpu():
    class OnlyOnCpu(nn.Linear):
        def to(self, device):
            return self.cpu()

    layer = OnlyOnCpu(2, 2)
    assert layer.to("cpu") is layer

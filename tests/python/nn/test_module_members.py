"""Registering, finding, copying and printing a module's members."""

import copy
import gc
import pickle
import weakref

import pytest
from side_by_side import agrees, fails_alike, seeded

import pullback
from pullback import nn


def tangled(lib):
    """A model with a shared child, a tied weight, absent members and both kinds of buffer."""
    net = lib.nn.Module()
    net.gain = lib.nn.Parameter(lib.ones(2))
    net.first = net.again = lib.nn.Linear(2, 2)
    net.rest = lib.nn.Sequential(lib.nn.Linear(2, 2, bias=False), lib.nn.Tanh())
    net.rest[0].weight = net.first.weight
    net.count = lib.nn.Buffer(lib.tensor(0))
    net.register_buffer("cache", lib.ones(2), persistent=False)
    net.add_module("absent", None)
    net.plain = lib.ones(2)
    return net


def names(pairs):
    return [name for name, _ in pairs]


@pytest.mark.parametrize("walk", ["named_parameters", "named_buffers", "named_modules"])
@pytest.mark.parametrize("options", [{}, {"prefix": "net"}, {"remove_duplicate": False}], ids=str)
def test_walks_list_members_in_order(walk, options):
    agrees(lambda lib: names(getattr(tangled(lib), walk)(**options)))


def test_shallow_walks_stay_in_the_module():
    agrees(lambda lib: [names(tangled(lib).named_children()), names(tangled(lib).named_parameters(recurse=False))])


def test_assignment_moves_a_name_between_kinds_and_keeps_its_place_within_one():
    def scenario(lib):
        net = tangled(lib)
        net.plain = lib.nn.Parameter(lib.ones(1))
        net.gain = lib.nn.Parameter(lib.zeros(3))
        net.cache = lib.zeros(1)
        net.count = lib.nn.Linear(1, 1)
        net.first = None
        del net.rest
        return list(net.state_dict()), net.gain, net.cache, net.first, hasattr(net, "rest")

    agrees(scenario)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda lib, net: setattr(net, "gain", lib.ones(2)), "expected a Parameter"),
        (lambda lib, net: setattr(net, "first", 3), "expected a Module"),
        (lambda lib, net: setattr(net, "cache", 3), "expected a Tensor"),
        (lambda lib, net: net.register_buffer("gain", lib.ones(2)), "already exists"),
        (lambda lib, net: net.add_module("a.b", lib.nn.Tanh()), "a.b"),
        (lambda lib, net: net.register_parameter(3, None), "string"),
        (lambda lib, net: net.missing, "no attribute 'missing'"),
        (lambda lib, net: net.get_submodule("first.weight"), "not a module"),
        (lambda lib, net: net.get_parameter("count"), "not a parameter"),
        (lambda lib, net: net.get_buffer("plain"), "not a buffer"),
        (lambda lib, net: net.set_submodule("new", lib.nn.Tanh(), strict=True), "new"),
        (lambda lib, net: net.train("yes"), "bool"),
        (lambda lib, net: net(), "forward"),
        (lambda lib, net: setattr(object.__new__(lib.nn.Module), "child", net), "__init__"),
    ],
)
def test_misuse_is_refused(misuse, message):
    fails_alike(lambda lib: misuse(lib, tangled(lib)), message)


def test_dotted_paths_reach_descendants():
    net, replacement = tangled(pullback), nn.ReLU()
    net.set_submodule("rest.1", replacement)
    assert net.get_submodule("rest.1") is net.rest[1] is replacement
    assert net.get_parameter("rest.0.weight") is net.first.weight
    assert net.get_buffer("count") is net.count


def test_direct_writes_to_a_registry_show_as_attributes():
    layer, stand_in = nn.Linear(1, 1), pullback.ones(1, 1)
    layer._parameters["weight"] = stand_in
    assert layer.weight is layer.__getattr__("weight") is stand_in
    layer._parameters.update(weight=None)
    assert layer.weight is None
    layer._parameters.pop("weight")
    assert not hasattr(layer, "weight")
    layer._parameters = {"other": stand_in}
    assert layer.other is stand_in
    assert not hasattr(layer, "bias")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_keeps_its_ties_and_shares_nothing_with_the_original(duplicate):
    net = tangled(pullback)
    twin = duplicate(net)
    assert twin.first is twin.again
    assert twin.rest[0].weight is twin.first.weight
    assert isinstance(twin.gain, nn.Parameter)
    assert list(twin.state_dict()) == list(net.state_dict())
    nn.init.zeros_(twin.gain)
    twin.cache = None
    assert (net.gain.tolist(), net.cache.tolist(), twin.cache) == ([1, 1], [1, 1], None)


def test_a_dropped_model_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        weight = weakref.ref(tangled(pullback).first.weight)
        assert weight() is None
    finally:
        gc.enable()


def test_train_eval_and_apply_reach_every_module():
    def scenario(lib):
        net, visited = tangled(lib).eval(), []
        net.rest.train()
        net.apply(lambda module: visited.append((type(module).__name__, module.training)))
        return visited

    agrees(scenario)


@pytest.mark.parametrize("set_to_none", [True, False])
def test_zero_grad_drops_or_zeroes_gradients(set_to_none):
    def scenario(lib):
        net = seeded(lib, tangled(lib))
        net.gain.sum().backward()
        net.zero_grad(set_to_none)
        return [parameter.grad for parameter in net.parameters()]

    agrees(scenario)


def test_repr_shows_the_tree():
    def scenario(lib):
        net = tangled(lib)
        net.layers = lib.nn.ModuleList([lib.nn.ReLU(), *(lib.nn.Sequential(lib.nn.GELU()) for _ in range(3))])
        return repr(net)

    agrees(scenario)


def test_a_parameter_shares_memory_and_gives_plain_tensors():
    data = pullback.zeros(2)
    parameter = nn.Parameter(data)
    data.fill_(3)
    assert parameter.tolist() == [3, 3]
    assert type(parameter * 2) is pullback.Tensor
    agrees(lambda lib: repr(lib.nn.Parameter(lib.ones(2))))


class Lookups:
    """Mixed into a module, it notes the names that reach `__getattr__`."""

    def __getattr__(self, name):
        vars(self).setdefault("seen", []).append(name)
        return super().__getattr__(name)


@pytest.mark.parametrize("how", ["subclass", "swapped class", "patched class", "patched base"])
def test_an_override_of_getattr_sees_every_member_however_it_arrives(how):
    def scenario(lib):
        base = type("Base", (lib.nn.BatchNorm1d,), {})
        plain = type("Plain", (base,), {})
        watched = type("Watched", (Lookups, plain), {})
        layer, seen = (watched if how == "subclass" else plain)(1), []
        layer.child = lib.nn.Tanh()
        if how == "swapped class":
            layer.__class__ = watched
        elif how != "subclass":
            patched = plain if how == "patched class" else base
            patched.__getattr__ = lambda self, name: seen.append(name) or lib.nn.Module.__getattr__(self, name)
        vars(layer)["seen"] = seen
        return [layer.weight, layer.running_var, type(layer.child).__name__, layer.eps, seen]

    agrees(scenario)


def test_members_are_not_ordinary_attributes_but_dir_lists_them():
    members = {"gain", "first", "count"}
    agrees(lambda lib: [members & set(listing(tangled(lib))) for listing in (vars, dir)])


def test_a_module_that_takes_over_the_attributes_of_another_sees_later_assignments():
    def scenario(lib):
        heir = lib.nn.Module()
        vars(heir).update(vars(lib.nn.Linear(1, 1)))
        heir.weight = lib.nn.Parameter(lib.zeros(3))
        return heir.weight

    agrees(scenario)


def test_a_pickle_that_lists_a_member_twice_does_not_hide_its_replacement():
    layer, twin = nn.Linear(1, 1), object.__new__(nn.Linear)
    twin.__setstate__(vars(layer) | layer._parameters)
    twin._parameters["weight"] = None
    assert twin.weight is None


def test_arguments_reach_a_later_base_only_with_call_super_init():
    class Units:
        def __init__(self, length):
            self.length = length

    def make(lib, wanted):
        return type("Model", (lib.nn.Module, Units), {"call_super_init": wanted})("nm").length

    agrees(lambda lib: make(lib, True))
    fails_alike(lambda lib: make(lib, False), "no arguments")

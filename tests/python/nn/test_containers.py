"""Modules that hold modules or parameters."""

from collections import OrderedDict

import pytest
from side_by_side import agrees, fails_alike


def layers(lib):
    return [lib.nn.Linear(1, width) for width in (1, 2, 3, 4)]


EDITS = {
    "append": lambda lib, chain: chain.append(lib.nn.Tanh()),
    "extend": lambda lib, chain: chain.extend(layers(lib)),
    "insert": lambda lib, chain: chain.insert(1, lib.nn.Tanh()),
    "replace": lambda lib, chain: chain.__setitem__(-1, lib.nn.Tanh()),
    "delete": lambda lib, chain: chain.__delitem__(slice(0, None, 2)),
    "pop": lambda lib, chain: chain.pop(1),
}
CHAINS = {
    "Sequential": lambda lib: lib.nn.Sequential(*layers(lib)),
    "ModuleList": lambda lib: lib.nn.ModuleList(iter(layers(lib))),
}


@pytest.mark.parametrize("kind", CHAINS)
@pytest.mark.parametrize("edit", EDITS)
def test_edits_keep_children_numbered(kind, edit):
    def scenario(lib):
        chain = CHAINS[kind](lib)
        EDITS[edit](lib, chain)
        return repr(chain), len(chain), list(chain.state_dict())

    agrees(scenario)


@pytest.mark.parametrize("kind", CHAINS)
def test_indexing_slicing_and_adding(kind):
    def scenario(lib):
        chain = CHAINS[kind](lib)
        return repr(chain[-2]), repr(chain[1:3]), repr(chain + chain[:1])

    agrees(scenario)
    fails_alike(lambda lib: CHAINS[kind](lib)[4], "out of range")
    fails_alike(lambda lib: CHAINS[kind](lib).append(3), "expected a Module")


def test_sequential_keeps_given_names():
    def scenario(lib):
        chain = lib.nn.Sequential(OrderedDict(zip("abcd", layers(lib), strict=True)))
        return repr(chain[1:]), chain.b is chain[1]

    agrees(scenario)


def test_module_dict_is_a_dictionary_in_insertion_order():
    def scenario(lib):
        parts = lib.nn.ModuleDict(dict(zip("zyxw", layers(lib), strict=True)))
        parts.update([("a", lib.nn.Tanh())])
        del parts["y"]
        popped = parts.pop("x")
        return repr(popped), list(parts.keys()), "z" in parts, repr(list(parts.items())), list(parts.state_dict())

    agrees(scenario)
    fails_alike(lambda lib: lib.nn.ModuleDict()["training"], "training")


def test_parameter_list_wraps_tensors_and_keeps_other_values():
    def scenario(lib):
        weights = lib.nn.ParameterList([lib.ones(1), "note"]).append(lib.nn.Parameter(lib.zeros(2)))
        weights[0] = lib.ones(3)
        return list(weights), list(weights[1:]), dict(weights.named_parameters())

    agrees(scenario)
    fails_alike(lambda lib: lib.nn.ParameterList(lib.ones(2)), "one tensor")


def test_parameter_dict_wraps_tensors_and_keeps_other_values():
    def scenario(lib):
        weights = lib.nn.ParameterDict({"z": lib.ones(1), "a": lib.ones(2), "note": "text"})
        weights.setdefault("b", lib.zeros(1))
        weights.pop("z")
        return dict(weights.copy().items()), weights.get("z", 0), dict(weights.named_parameters())

    agrees(scenario)

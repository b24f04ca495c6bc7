"""Calling a module with other tensors in the places of its own."""

import pytest
from side_by_side import agrees, fails_alike, seeded, values


def tied_pair(lib):
    pair = seeded(lib, lib.nn.Sequential(lib.nn.Linear(2, 2), lib.nn.Linear(2, 2, bias=False)))
    pair[1].weight = pair[0].weight
    return pair


def call(lib, names, **options):
    given = {name: values(lib, 2) if name.endswith("bias") else values(lib, 2, 2) for name in names}
    return lib.func.functional_call(tied_pair(lib), given, values(lib, 2, seed=1), **options)


def test_a_tied_name_counts_as_given():
    agrees(lambda lib: call(lib, ["0.weight", "0.bias"], strict=True))


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["0.weight"], {"strict": True}, r"Missing key\(s\): \['0.bias'\]"),
        (["0.weight", "0.bias"], {"strict": True, "tie_weights": False}, r"Missing key\(s\): \['1.weight'\]"),
        (["0.weight", "0.bias", "0.other"], {"strict": True}, r"Unexpected key\(s\): \['0.other'\]"),
        (["2.weight"], {}, "no attribute '2'"),
        (["0.in_features"], {}, "no tensor can replace"),
    ],
)
def test_names_that_do_not_fit_are_refused(names, options, message):
    fails_alike(lambda lib: call(lib, names, **options), message)


def test_a_name_without_a_tensor_gets_one_for_the_call_alone():
    def scenario(lib):
        class Scaled(lib.nn.Module):
            def forward(self):
                return self.scale * self.shift

        module = Scaled()
        module.scale = None
        result = lib.func.functional_call(module, {"scale": values(lib, 2), "shift": values(lib, 2, seed=1)})
        return result, module.scale, hasattr(module, "shift")

    agrees(scenario)


def test_a_module_that_appears_twice_leaves_the_given_tensors_alone():
    def scenario(lib):
        layer = seeded(lib, lib.nn.Linear(2, 2))
        given = {"0.weight": values(lib, 2, 2)}
        return lib.func.functional_call(lib.nn.Sequential(layer, layer), given, values(lib, 2)), given["0.weight"]

    agrees(scenario)

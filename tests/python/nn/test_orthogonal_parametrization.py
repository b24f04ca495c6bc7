"""`parametrizations.orthogonal`, against the oracle."""

import pytest
from side_by_side import agrees, fails_alike, values

import pullback

SHAPES = [(3, 3), (4, 2), (2, 4), (2, 4, 3)]


def numbers(lib, shape, is_complex, seed=0):
    real = values(lib, *shape, seed=seed)
    return lib.complex(real, values(lib, *shape, seed=seed + 9)) if is_complex else real


def layer(lib, shape, is_complex=False, **options):
    module = lib.nn.Module()
    module.weight = lib.nn.Parameter(numbers(lib, shape, is_complex))
    return lib.nn.utils.parametrizations.orthogonal(module, **options)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("trivialized", [True, False])
@pytest.mark.parametrize(
    ("name", "is_complex"),
    [(None, False), (None, True), ("cayley", False), ("cayley", True), ("householder", False), ("matrix_exp", False)],
)
def test_a_checkpoint_means_what_it_does_in_the_oracle(shape, trivialized, name, is_complex):
    def scenario(lib):
        module = layer(lib, shape, is_complex, orthogonal_map=name, use_trivialization=trivialized)
        start, state = module.weight, module.state_dict()
        for key, value in state.items():
            moved = numbers(lib, value.shape, is_complex, seed=1)
            state[key] = moved if key.endswith("base") else value + moved.tril(-1) + moved.triu(1)
        module.load_state_dict(state)
        (module.weight * numbers(lib, shape, is_complex, seed=2)).real.sum().backward()
        return start, module.weight, module.parametrizations.weight.original.grad

    agrees(scenario)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("trivialized", [True, False])
def test_an_orthogonal_weight_can_be_assigned_and_survives_weight_decay(shape, trivialized):
    module = layer(pullback, shape, orthogonal_map="householder", use_trivialization=trivialized)
    for wanted in (-module.weight.detach().flip(-1), pullback.eye(*shape[-2:]).double().expand(shape)):
        module.weight = wanted
        pullback.testing.assert_close(module.weight, wanted)
    module.parametrizations.weight.original.detach().mul_(0.9)
    pullback.testing.assert_close(pullback.linalg.svdvals(module.weight), wanted.new_ones(*shape[:-2], min(shape[-2:])))


def test_bad_requests_are_refused():
    fails_alike(lambda lib: layer(lib, (3,)), "no matrix")
    fails_alike(lambda lib: layer(lib, (3, 3), orthogonal_map="qr"), "must be one of")
    fails_alike(lambda lib: layer(lib, (3, 3), True, orthogonal_map="householder"), "complex")

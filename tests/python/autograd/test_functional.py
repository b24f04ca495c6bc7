"""`autograd.functional` and `func` give PyTorch's results, in PyTorch's structures."""

import pytest
import torch

import pullback


def pair(lib):
    return lib.linspace(0.1, 1, 6, dtype=lib.float64).view(2, 3), lib.tensor([0.5, -1.0, 2.0], dtype=lib.float64)


def two_outputs(a, b):
    return (a * b).sin().sum(0), a.exp()


def scalar(a, b):
    return (a @ b).tanh().sum() * b[0]


def with_aux(a, b):
    return {"y": a * b}, [a + 1]


def written_through_views(a, b):
    out = a.new_zeros(3, 3)
    out[1:].copy_(a)
    out.t()[0].mul_(b)
    return out * out


CALLS = {
    "vjp": lambda lib, x: lib.autograd.functional.vjp(two_outputs, x, x[::-1]),
    "jvp": lambda lib, x: lib.autograd.functional.jvp(two_outputs, x, x),
    "vhp": lambda lib, x: lib.autograd.functional.vhp(scalar, x, x),
    "hvp": lambda lib, x: lib.autograd.functional.hvp(scalar, x, x),
    "jacobian": lambda lib, x: lib.autograd.functional.jacobian(two_outputs, x),
    "jacobian_vectorized": lambda lib, x: lib.autograd.functional.jacobian(two_outputs, x, vectorize=True),
    "jacobian_forward": lambda lib, x: lib.autograd.functional.jacobian(
        two_outputs, x, vectorize=True, strategy="forward-mode"
    ),
    "hessian": lambda lib, x: lib.autograd.functional.hessian(scalar, x),
    "hessian_forward": lambda lib, x: lib.autograd.functional.hessian(
        scalar, x, vectorize=True, outer_jacobian_strategy="forward-mode"
    ),
    "func_jacrev": lambda lib, x: lib.func.jacrev(with_aux, (1, 0), has_aux=True, chunk_size=4)(*x),
    "func_jacfwd": lambda lib, x: lib.func.jacfwd(with_aux, (0, 1), has_aux=True)(*x),
    "func_hessian": lambda lib, x: lib.func.hessian(scalar, (0, 1))(*x),
    "func_third_order": lambda lib, x: lib.func.jacfwd(lib.func.jacfwd(lib.func.jacrev(scalar, 1), 1), 1)(*x),
    "func_mutation": lambda lib, x: lib.func.hessian(written_through_views, 1)(*x),
    "vmap_chunks": lambda lib, x: lib.vmap(two_outputs, (1, 0), (0, 1), chunk_size=2)(*x),
    "vmap_shared_output": lambda lib, x: lib.vmap(lambda a, b: (a * b, b + 1), (0, None), (0, None))(*x),
}


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert not ours.requires_grad
        torch.testing.assert_close(torch.from_numpy(ours.detach().numpy()), theirs.detach())
        return
    # PyTorch's forward-mode Jacobian has lists where its documentation, and ours, has tuples.
    assert type(ours) is type(theirs) or (type(ours), type(theirs)) == (tuple, list)
    assert len(ours) == len(theirs)
    for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
        assert_same(ours[key], theirs[key])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", CALLS)
def test_result_matches_pytorch(name):
    assert_same(CALLS[name](pullback, pair(pullback)), CALLS[name](torch, pair(torch)))


def test_strict_refuses_an_independent_input():
    with pytest.raises(RuntimeError, match="independent"):
        pullback.autograd.functional.jacobian(two_outputs, pair(pullback), strict=True)


def test_writing_a_differentiated_value_to_a_captured_tensor_is_refused():
    outside = pullback.zeros(2)
    with pytest.raises(RuntimeError, match="outside the transform"):
        pullback.func.grad(lambda x: outside[:1].add_(x).sum())(pullback.ones(1))

"""Products and reductions of sparse tensors."""

import pytest
from side_by_side import agrees, fails_alike, values

import pullback


def matrix(lib):
    """It has an empty row and a repeated coordinate."""
    weights = values(lib, 5).requires_grad_()
    return weights, lib.sparse_coo_tensor([[2, 0, 2, 0, 2], [1, 3, 0, 1, 1]], weights, (3, 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda lib, a, x: lib.sparse.mm(a, x),
        lambda lib, a, x: lib.sparse.addmm(x[:3], a, x, beta=2, alpha=3),
        lambda lib, a, x: lib.sparse.sum(a) * x,
        lambda lib, a, x: lib.sparse.sum(a, 0).to_dense() @ x,
        lambda lib, a, x: lib.sparse.softmax(a, 1).to_dense() @ x,
        lambda lib, a, x: lib.sparse.log_softmax(a, 0).to_dense() @ x,
    ],
)
def test_values_and_gradients_are_the_oracles(function):
    def scenario(lib):
        (weights, a), x = matrix(lib), values(lib, 4, 2, seed=1).requires_grad_()
        result = function(lib, a, x)
        return result, lib.autograd.grad(result.square().sum(), (weights, x))

    agrees(scenario)


def test_either_operand_of_a_product_may_be_the_sparse_one():
    a, x = matrix(pullback)[1], values(pullback, 4, 3)
    assert pullback.spmm(a, x).allclose(a.to_dense() @ x)
    assert pullback.spmm(x, a).allclose(x @ a.to_dense())


def test_a_product_of_unfit_sizes_is_refused():
    fails_alike(lambda lib: lib.sparse.mm(matrix(lib)[1], values(lib, 5, 2)), r"cannot multiply \[3, 4\] by \[5, 2\]")


@pytest.mark.parametrize(("order", "sparse_dim"), [((2, 0, 1), 3), ((0, 1, 2), 3), ((1, 0, 2), 2), ((0, 2, 1), 1)])
def test_permuting_moves_the_entries_and_their_gradients(order, sparse_dim):
    def scenario(lib):
        dense = values(lib, 2, 3, 4).relu().requires_grad_()
        moved = dense.to_sparse(sparse_dim).permute(order)
        moved.to_dense().mul(values(lib, *moved.shape, seed=1)).sum().backward()
        return moved, moved.coalesce().indices(), dense.grad

    agrees(scenario)


def test_sparse_and_dense_dimensions_do_not_change_places():
    fails_alike(lambda lib: lib.ones(2, 3).to_sparse(1).permute(1, 0), "cannot change places")

"""CSR matrices, and the products of sparse matrices of both layouts."""

import copy
import io
import pickle

import pytest
import torch
from side_by_side import agrees, fails_alike, values

import pullback

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CSR tensor support|invariant checks)")


def holes(lib, rows=5, columns=4, seed=0):
    """A dense matrix of which about half is zero, and one row entirely."""
    matrix = values(lib, rows, columns, seed=seed).relu()
    matrix[1] = 0
    return matrix


def parts(matrix):
    return str(matrix.layout), matrix.crow_indices(), matrix.col_indices(), matrix.values(), tuple(matrix.shape)


def test_conversions_follow_the_oracle():
    def scenario(lib):
        dense = holes(lib)
        matrix = dense.to_sparse_csr()
        facts = matrix.is_sparse, matrix.is_sparse_csr, matrix._nnz(), matrix.sparse_dim(), matrix.dense_dim()
        others = (
            dense.to_sparse().to_sparse_csr(),
            dense.to_sparse(layout=lib.sparse_csr),
            matrix.float(),
            matrix.clone(),
        )
        return parts(matrix), facts, matrix.to_sparse_coo().indices(), matrix.t().to_dense(), [*map(parts, others)]

    agrees(scenario)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 3)])
def test_a_matrix_without_entries_multiplies_to_zeros(shape):
    matrix = pullback.zeros(shape).to_sparse_csr()
    assert (matrix @ pullback.ones(shape[1], 2)).equal(pullback.zeros(shape[0], 2))
    assert (pullback.ones(2, shape[0]) @ matrix).equal(pullback.zeros(2, shape[1]))
    assert matrix.to_dense().equal(pullback.zeros(shape))


def test_construction_keeps_the_dtype_and_order_of_the_indices():
    def scenario(lib):
        starts, columns = (lib.tensor(each, dtype=lib.int32) for each in ([0, 2, 2, 3], [2, 0, 1]))
        matrix = lib.sparse_csr_tensor(starts, columns, [1.0, 2, 3])
        return parts(matrix), matrix.to_dense(), matrix @ lib.arange(3.0), repr(matrix)

    agrees(scenario)


@pytest.mark.parametrize(
    ("starts", "columns", "match"),
    [
        ([1, 1, 2], [0, 1], "from 0 to"),
        ([0, 1, 1], [0, 1], "from 0 to"),
        ([0, 3, 2], [0, 1], "must not decrease"),
        ([0, 1, 2], [0, 2], "out of bounds"),
        ([0, 1, 2], [-1, 0], "out of bounds"),
        ([0, 2, 2], [1, 1], "same column twice"),
        ([0, 2, 2], [1, 0], "ascend"),
        ([0, 2], [0, 1], "do not make a matrix"),
        ([0.0, 1, 2], [0, 1], "int32"),
    ],
)
def test_bad_indices_are_refused(starts, columns, match):
    fails_alike(lambda lib: lib.sparse_csr_tensor(starts, columns, [1.0, 2], (2, 2), check_invariants=True), match)


def test_writing_to_the_indices_does_not_reach_the_matrix():
    columns = pullback.tensor([0, 1])
    matrix = pullback.sparse_csr_tensor([0, 1, 2], columns, [1.0, 2])
    columns += 1000
    matrix.col_indices().add_(1000)
    matrix.values().mul_(2)
    assert (matrix @ pullback.ones(2)).tolist() == [2, 4]


def test_a_product_checks_the_coordinates_that_a_coo_matrix_shares():
    matrix = pullback.eye(2).to_sparse()
    matrix._indices().add_(5)
    with pytest.raises(IndexError, match="out of bounds"):
        matrix @ pullback.ones(2)


LAYOUTS = [pullback.sparse_csr, pullback.sparse_coo]
PRODUCTS = {
    "vector": lambda a, x: pullback.mv(a, x[:4, 0]),
    "matrix": lambda a, x: a @ x[:4],
    "on the right": lambda a, x: x.T @ a,
    "vector on the left": lambda a, x: x[:, 0] @ a,
    "transposed": lambda a, x: pullback.mm(a.t(), x),
    "batch": lambda a, x: a @ x[:4].expand(2, 3, 4, -1).sin(),
    "batch on the left": lambda a, x: x.T.expand(2, -1, -1) @ a,
    "addmm": lambda a, x: pullback.addmm(x, a, x[:4]) + pullback.addmm(x, a, x[:4], beta=2, alpha=-3),
    "linear": lambda a, x: pullback.nn.functional.linear(x[:4].T, a, x[:, 0]),
    "sparse.mm": lambda a, x: pullback.sparse.mm(a, x[:4]),
    "sparse.mm on the right": lambda a, x: pullback.sparse.mm(x.T, a),
    "sparse.addmm": lambda a, x: pullback.sparse.addmm(x, a, x[:4], beta=0.5),
}


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_and_two_of_their_derivatives_are_those_of_the_dense_matrix(name, layout):
    def derivatives(convert):
        source, x = holes(pullback).requires_grad_(), values(pullback, 5, 3).requires_grad_()
        result = PRODUCTS[name](convert(source * (source != 0)), x)
        first = pullback.autograd.grad(result.sin().sum(), (source, x), create_graph=True)
        return result, *first, *pullback.autograd.grad(sum(each.square().sum() for each in first), (source, x))

    sparse, dense = derivatives(lambda matrix: matrix.to_sparse(layout=layout)), derivatives(lambda matrix: matrix)
    for actual, expected in zip(sparse, dense, strict=True):
        pullback.testing.assert_close(actual, expected)


@pytest.mark.parametrize("width", [1, 7, 16, 64, 83])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int64", "complex64"])
def test_products_that_threads_share_are_exact_for_small_integers(width, dtype):
    dense, x = (
        each.round().to(getattr(pullback, dtype)) for each in (holes(pullback, 300, 90), values(pullback, 90, width))
    )
    assert (dense.to_sparse_csr() @ x).equal(dense @ x)


def test_the_values_gradient_needs_no_dense_matrix():
    size = 300_000
    entries, x = pullback.ones(size, requires_grad=True), pullback.arange(float(size))[:, None]
    csr = pullback.sparse_csr_tensor(pullback.arange(size + 1), pullback.arange(size), entries)
    coo = pullback.sparse_coo_tensor(pullback.arange(size).expand(2, -1), entries)
    sum(pullback.sparse.mm(each, x).sum() for each in (csr, csr.t(), coo)).backward()
    assert entries.grad.equal(3 * x[:, 0])


def test_a_sparse_parameter_gets_a_gradient_in_its_layout_and_descends():
    def scenario(lib):
        weight = holes(lib).to_sparse_csr().requires_grad_()
        for _ in range(2):
            lib.sparse.mm(weight, values(lib, 4, 2)).square().sum().backward()
        with lib.no_grad():
            weight.add_(weight.grad, alpha=-0.1)
        return parts(weight.grad), parts(weight.detach())

    agrees(scenario)


def test_sampled_products_follow_the_oracle():
    def scenario(lib):
        a, b = values(lib, 5, 3).requires_grad_(), values(lib, 3, 4, seed=1).requires_grad_()
        result = lib.sparse.sampled_addmm(holes(lib).to_sparse_csr(), a, b, beta=2, alpha=3)
        return result.to_dense(), lib.autograd.grad(result.to_dense().square().sum(), (a, b))

    agrees(scenario)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: -a * 2 / 3,
        lambda a, b: 2 * a.sqrt(),
        lambda a, b: a + b,
        lambda a, b: a * b,
        lambda a, b: b.to_dense() - a,
        lambda a, b: a.sum(),
        lambda a, b: a.clone().add_(b, alpha=2),
        lambda a, b: a.clone().zero_(),
        lambda a, b: a.to_sparse() + b,
    ],
)
def test_arithmetic_is_that_of_the_dense_matrices(function):
    a, b = holes(pullback), holes(pullback, seed=1)
    pullback.testing.assert_close(function(a.to_sparse_csr(), b.to_sparse_csr()).to_dense(), function(a, b).to_dense())


def test_what_is_not_supported_says_so():
    matrix = pullback.eye(2).to_sparse_csr()
    attempts = (
        matrix.exp,
        matrix.flatten,
        lambda: matrix[0],
        lambda: matrix @ matrix,
        pullback.ones(2, 2, 2).to_sparse_csr,
    )
    for attempt in attempts:
        with pytest.raises(NotImplementedError, match="not supported"):
            attempt()


@pytest.mark.parametrize(("writer", "reader"), [(pullback, pullback), (pullback, torch), (torch, pullback)])
def test_files_pass_between_the_libraries(writer, reader):
    file = io.BytesIO()
    writer.save(holes(writer).to_sparse_csr(), file)
    loaded = reader.load(io.BytesIO(file.getvalue()))
    assert loaded.is_sparse_csr and loaded.to_dense().equal(holes(reader))


def test_copies_are_separate():
    matrix = holes(pullback).to_sparse_csr()
    copies = copy.deepcopy(matrix), pickle.loads(pickle.dumps(matrix))
    matrix.mul_(2)
    assert all(each.is_sparse_csr and each.to_dense().equal(holes(pullback)) for each in copies)


def test_a_matrix_first_used_for_inference_can_be_trained_with():
    matrix, x = holes(pullback).to_sparse_csr(), values(pullback, 2, 5).requires_grad_()
    with pullback.inference_mode():
        x.detach() @ matrix
    pullback.sparse.mm(x, matrix.requires_grad_()).sum().backward()
    pullback.testing.assert_close(x.grad, holes(pullback).sum(1).expand(2, -1))


def test_a_compiled_function_may_multiply_by_a_sparse_matrix():
    matrix, x = holes(pullback).to_sparse_csr(), values(pullback, 4, 3).requires_grad_()
    results = [pullback.compile(lambda x, a=a: (a @ x.sin()).square().sum())(x) for a in (matrix, matrix.to_dense())]
    pullback.testing.assert_close(*(pullback.autograd.grad(each, x)[0] for each in results))


def test_a_dense_source_gets_the_whole_gradient_of_a_product():
    def scenario(lib):
        dense = holes(lib).requires_grad_()
        (dense.to_sparse_csr() @ values(lib, 4, 2, seed=1)).square().sum().backward()
        return dense.grad

    agrees(scenario)


@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
def test_a_complex_matrix_conjugates_and_passes_gradients(layout):
    def scenario(lib):
        matrix = (holes(lib) * (1 + 2j)).to_sparse(layout=getattr(lib, layout))
        x = (values(lib, 4, 2) * (3 - 1j)).requires_grad_()
        (matrix @ x).abs().sum().backward()
        return x.grad, matrix.mH.to_dense(), matrix.abs().to_dense()

    agrees(scenario)


def test_a_product_may_average_over_the_entries_of_each_row():
    agrees(lambda lib: lib.sparse.mm(holes(lib).to_sparse_csr(), values(lib, 4, 2), "mean"))
    with pytest.raises(NotImplementedError, match="'sum' or 'mean'"):
        pullback.sparse.mm(holes(pullback).to_sparse_csr(), values(pullback, 4, 2), "amax")


def test_a_product_notices_a_write_to_the_values():
    matrix = holes(pullback).to_sparse_csr()
    product = pullback.sparse.mm(matrix, values(pullback, 4, 2).requires_grad_())
    matrix.values().mul_(2)
    with pytest.raises(RuntimeError, match="modified"):
        product.sum().backward()


@pytest.mark.parametrize("convert", ["to_sparse_csr", "to_sparse"])
def test_a_write_to_the_values_is_noticed_by_the_backward_pass(convert):
    matrix = getattr(holes(pullback), convert)()
    product = matrix @ values(pullback, 4, 2).requires_grad_()
    matrix.values().mul_(2)
    with pytest.raises(RuntimeError, match="modified"):
        product.sum().backward()

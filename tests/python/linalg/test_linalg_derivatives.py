"""Derivatives for complex matrices, and at the matrices where a careless rule gives NaN.

The sample table has the derivatives for ordinary real matrices.
"""

import numpy as np
import pytest

import pullback as pb
from pullback import linalg
from pullback.autograd import gradcheck, gradgradcheck


def drawn(*shape):
    parts = np.random.default_rng(len(shape)).standard_normal((2, *shape))
    return pb.tensor(parts[0] + 1j * parts[1], requires_grad=True)


def hermitian(a):
    return a @ a.mH + pb.eye(a.shape[-2])


def projections(values, vectors):
    """What does not depend on the phases or the order of eigenvectors."""
    return vectors * values.unsqueeze(-2) ** 2 @ vectors.mH


def singular_parts(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u.abs(), s, vh.abs(), u @ vh


SQUARE, TALL, WIDE = [(2, 2)], [(3, 2)], [(2, 3)]
FUNCTIONS = {
    "cholesky": (lambda a: linalg.cholesky(hermitian(a)), SQUARE),
    "upper cholesky": (lambda a: linalg.cholesky(hermitian(a), upper=True), SQUARE),
    "cholesky_solve": (lambda a, b: pb.cholesky_solve(b, a.tril()), [(3, 3), (3, 1)]),
    "cholesky_inverse": (lambda a: pb.cholesky_inverse(a.triu(), upper=True), SQUARE),
    "solve_triangular": (lambda a, b: linalg.solve_triangular(a, b, upper=True, left=False), SQUARE + TALL),
    "solve": (linalg.solve, SQUARE + WIDE),
    "tall lu": (lambda a: linalg.lu(a)[1:], TALL),
    "wide lu": (lambda a: linalg.lu(a)[1:], WIDE),
    "lu_solve": (lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b, adjoint=True), [(2, 2), (2, 1)]),
    "det": (linalg.det, [(3, 3)]),
    "slogdet": (linalg.slogdet, SQUARE),
    "tall qr": (linalg.qr, TALL),
    "wide qr": (linalg.qr, WIDE),
    "householder_product": (linalg.householder_product, [(3, 2), (2,)]),
    "eigh": (lambda a: projections(*linalg.eigh(hermitian(a))), SQUARE),
    "eigvalsh": (lambda a: linalg.eigvalsh(hermitian(a)), SQUARE),
    "eig": (lambda a: projections(*linalg.eig(a)), SQUARE),
    "eig of a real matrix": (lambda a: projections(*linalg.eig(a.real - 2 * a.real.mT)), [(3, 3)]),
    "eigvals": (lambda a: linalg.eigvals(a).exp().sum(), SQUARE),
    "tall svd": (singular_parts, TALL),
    "wide svd": (singular_parts, WIDE),
    "svdvals": (linalg.svdvals, WIDE),
    "pinv at low rank": (lambda a, b: linalg.pinv(a @ b), [(3, 1), (1, 2)]),
    "wide pinv": (linalg.pinv, WIDE),
    "tall lstsq": (lambda a, b: linalg.lstsq(a, b, driver="gels")[:2], [(3, 2), (3, 1)]),
    "wide lstsq": (lambda a, b: linalg.lstsq(a, b).solution, [(2, 3), (2, 1)]),
    "matrix_exp": (linalg.matrix_exp, SQUARE),
}
each_function = pytest.mark.parametrize(("function", "shapes"), FUNCTIONS.values(), ids=FUNCTIONS)


def in_real_numbers(function):
    """The function between real tensors whose last axis holds the two parts."""

    def wrapped(*parts):
        results = function(*map(pb.view_as_complex, parts))
        results = results if isinstance(results, tuple) else (results,)
        return pb.cat([(pb.view_as_real(x) if x.is_complex() else x).flatten() for x in results])

    return wrapped


def parts_of(shapes, *batch):
    return [pb.view_as_real(drawn(*batch, *shape)).detach().requires_grad_() for shape in shapes]


@each_function
def test_complex_derivatives_match_finite_differences(function, shapes):
    function, inputs = in_real_numbers(function), parts_of(shapes)
    assert gradcheck(function, inputs, check_forward_ad=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True)


@each_function
def test_complex_gradients_are_the_same_under_vmap_and_compile(function, shapes):
    def loss(*parts):
        return in_real_numbers(function)(*parts).sin().sum()

    batches = [x.detach() for x in parts_of(shapes, 2)]
    inputs = [x[1].requires_grad_() for x in batches]
    (expected,) = pb.autograd.grad(loss(*inputs), inputs[0])
    pb.testing.assert_close(pb.vmap(pb.func.grad(loss))(*batches)[1], expected)
    pb.testing.assert_close(pb.autograd.grad(pb.compile(loss)(*inputs), inputs[0])[0], expected)


def gradient(function, a):
    return pb.func.grad(lambda x: function(x).sum())(a)


@pytest.mark.parametrize(
    "elements",
    [
        [[0]],
        [[1, 2], [2, 4]],
        [[0, 1, 2], [0, 3, 4], [0, 5, 7]],
        [[0, 2, 3], [0, 0, 5], [0, 0, 0]],
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        [[1, 1, 1], [1, 1, 1], [1, 1, 1]],
    ],
)
def test_the_gradient_of_det_is_the_cofactors_at_a_singular_matrix(elements):
    a = np.array(elements, dtype=np.float64)
    minors = [(-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 0), j, 1)) for i, j in np.ndindex(a.shape)]
    for mode in (pb.func.jacrev, pb.func.jacfwd):
        np.testing.assert_allclose(mode(linalg.det)(pb.tensor(a)).numpy().ravel(), minors, atol=1e-12)


@pytest.mark.parametrize(
    "values", [linalg.eigvalsh, linalg.svdvals, lambda a: linalg.eigh(a)[0], lambda a: linalg.svd(a)[1]]
)
def test_repeated_values_have_a_gradient(values):
    pb.testing.assert_close(gradient(values, pb.eye(3)), pb.eye(3))


def test_zero_singular_values_have_a_finite_gradient():
    assert gradient(lambda a: linalg.matrix_norm(a, "nuc"), pb.zeros(4, 2)).isfinite().all()


def test_the_pseudoinverse_of_the_identity_has_a_gradient():
    pb.testing.assert_close(gradient(linalg.pinv, pb.eye(3)), -pb.ones(3, 3))


def test_a_long_direction_costs_the_exponential_no_accuracy():
    a = drawn(3, 3).real.detach().float()
    scaled = gradient(lambda x: linalg.matrix_exp(x) * 1e12, a) / 1e12
    pb.testing.assert_close(scaled, gradient(linalg.matrix_exp, a.double()).float(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "vectors", [lambda a: linalg.eigh(a)[1], lambda a: linalg.eig(a)[1], lambda a: linalg.svd(a)[0]]
)
def test_a_loss_that_depends_on_a_phase_is_refused(vectors):
    with pytest.raises(RuntimeError, match="phase"):
        vectors(drawn(3, 3)).imag.sum().backward()


@pytest.mark.parametrize(
    "function", [lambda a: linalg.qr(a, "r"), lambda a: linalg.qr(a[:, :2], "complete"), pb.geqrf, linalg.ldl_factor]
)
def test_a_missing_derivative_is_an_error(function):
    result = next(x for x in function(drawn(3, 3)) if x.requires_grad)
    with pytest.raises(RuntimeError, match="derivative"):
        result.abs().sum().backward()


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky, linalg.eigvalsh, linalg.svdvals])
def test_the_matrix_may_be_overwritten_before_the_backward_pass(function):
    leaf = hermitian(drawn(3, 3).real).detach().requires_grad_()
    a = leaf.clone()
    result = function(a)
    a.zero_()
    pb.testing.assert_close(pb.autograd.grad(result.sum(), leaf)[0], gradient(function, leaf.detach()))

"""Factors multiply back to their matrix, in every dtype, shape and layout, and on any number of threads."""

import math
import multiprocessing
import subprocess
import sys

import numpy as np
import pytest

import pullback as pb
from pullback import linalg

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
SHAPES = [(1, 1), (5, 5), (2, 3, 6, 4), (3, 4, 6), (70, 40), (40, 70), (0, 3), (3, 0), (0, 2, 2)]
SQUARES = [(1, 1), (2, 3, 5, 5), (70, 70), (0, 0), (0, 2, 2)]


def matrices(dtype, *shape):
    parts = np.random.default_rng(sum(shape)).standard_normal((2, *shape))
    return pb.tensor((parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype))


def positive(a):
    return a @ a.mH / max(a.shape[-1], 1) + pb.eye(a.shape[-2])


def assert_near(actual, expected):
    actual, expected = (x.numpy() if pb.is_tensor(x) else x for x in (actual, expected))
    tolerance = 1000 * np.finfo(actual.dtype).eps * np.abs(expected).max(initial=1)
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), rtol=0, atol=tolerance)


def assert_orthonormal(columns):
    assert_near(columns.mH @ columns, np.eye(columns.shape[-1]))


@each_dtype
def test_rectangular_factors_multiply_back(dtype):
    for shape in SHAPES:
        a, k = matrices(dtype, *shape), min(shape[-2:])
        p, lower, upper = linalg.lu(a)
        assert_near(p @ lower @ upper, a)
        for full in (False, True):
            q, r = linalg.qr(a, "complete" if full else "reduced")
            assert_near(q @ r.triu(), a)
            u, s, vh = linalg.svd(a, full)
            assert_near(u[..., :k] * s.unsqueeze(-2) @ vh[..., :k, :], a)
            assert q.shape[-1] == u.shape[-1] == (shape[-2] if full else k)
            for columns in (q, u, vh.mH):
                assert_orthonormal(columns)
        assert_near(linalg.svdvals(a), s)
        assert_near(linalg.qr(a, "r").R, r[..., :k, :])
        reflectors, tau = pb.geqrf(a)
        assert_near(pb.ormqr(reflectors, tau, r), a)
        assert_near(linalg.householder_product(reflectors[..., :k], tau), q[..., :k])


@each_dtype
def test_square_factors_multiply_back(dtype):
    for shape in SQUARES:
        a = matrices(dtype, *shape)
        hermitian = positive(a)
        lower, upper = linalg.cholesky(hermitian), linalg.cholesky(hermitian, upper=True)
        assert_near(lower @ lower.mH, hermitian)
        assert_near(upper, lower.mH)
        values, vectors = linalg.eigh(hermitian)
        assert_near(vectors * values.unsqueeze(-2) @ vectors.mH, hermitian)
        assert_near(linalg.eigvalsh(hermitian), np.linalg.eigvalsh(hermitian.numpy()))
        values, vectors = linalg.eig(a)
        assert_near(a.to(vectors.dtype) @ vectors, vectors * values.unsqueeze(-2))
        assert_near(linalg.vector_norm(vectors, dim=-2), 1)


@each_dtype
@pytest.mark.parametrize("columns", [0, 1, 4])
def test_solvers_take_every_layout(dtype, columns):
    def layouts(x):
        return x, x.mT.contiguous().mT, pb.stack([x, x], -1)[..., 0], x[:1].expand(x.shape)

    for a, b in zip(layouts(positive(matrices(dtype, 2, 5, 5))), layouts(matrices(dtype, 2, 5, columns)), strict=True):
        for sides in (b, b[0].contiguous()):
            assert_near(a @ linalg.solve(a, sides), sides)
            assert_near(linalg.solve(a, sides.mT, left=False) @ a, sides.mT)
            assert_near(a @ pb.cholesky_solve(sides, linalg.cholesky(a)), sides)
            assert_near(a @ linalg.ldl_solve(*linalg.ldl_factor(a, hermitian=True), sides, hermitian=True), sides)
            assert_near(a.triu() @ linalg.solve_triangular(a, sides, upper=True), sides)
            assert_near(linalg.solve_triangular(a, sides.mT, upper=False, left=False) @ a.tril(), sides.mT)


@each_dtype
@pytest.mark.parametrize("driver", ["gelsy", "gelsd", "gelss"])
def test_least_squares_finds_the_shortest_solution_at_low_rank(dtype, driver):
    for rows, columns in ((40, 30), (30, 40)):
        a, b = matrices(dtype, rows, 3) @ matrices(dtype, 3, columns), matrices(dtype, rows, 2)
        found = linalg.lstsq(a, b, 1e-4, driver=driver)
        assert found.rank == linalg.matrix_rank(a) == 3
        assert_near(found.solution, np.linalg.lstsq(a.numpy(), b.numpy(), 1e-4)[0])
        assert_near(linalg.pinv(a) @ b, found.solution)


def test_only_one_triangle_is_read():
    a = positive(matrices("float64", 4, 4))
    spoiled = pb.where(pb.ones(4, 4).tril().bool(), a, math.nan)
    assert_near(linalg.cholesky(spoiled), linalg.cholesky(a))
    assert_near(linalg.cholesky(spoiled.mT, upper=True), linalg.cholesky(a).mT)
    assert_near(linalg.eigvalsh(spoiled), linalg.eigvalsh(a))
    assert_near(linalg.eigvalsh(spoiled.mT, "U"), linalg.eigvalsh(a))


@pytest.mark.parametrize("dtype", [pb.float32, pb.float64])
@pytest.mark.parametrize("angle", [0, 1e-3, 0.9, 50])
def test_the_exponential_of_a_skew_matrix_is_a_rotation(dtype, angle):
    cos, sin = math.cos(angle), math.sin(angle)
    assert_near(pb.matrix_exp(pb.tensor([[0, -angle], [angle, 0]], dtype=dtype)), np.array([[cos, -sin], [sin, cos]]))


@pytest.mark.parametrize("shape", [(30, 12), (2, 12, 30)])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_randomised_factors_are_exact_at_low_rank(dtype, shape):
    a = matrices(dtype, *shape[:-1], 3) @ matrices(dtype, 3, shape[-1])
    u, s, v = pb.svd_lowrank(a + 1, q=4, M=pb.ones(shape[-1], dtype=a.dtype))
    assert_near(u * s.unsqueeze(-2) @ v.mH, a)
    u, s, v = pb.pca_lowrank(a, q=3)
    assert_near(u * s.unsqueeze(-2) @ v.mH, a - a.mean(-2, keepdim=True))


def test_principal_components_of_a_sparse_matrix():
    a = matrices("float64", 9, 4).relu()
    assert_near(pb.pca_lowrank(a.to_sparse(), q=4)[1], linalg.svdvals(a - a.mean(0)))


@pytest.mark.parametrize("largest", [True, False])
def test_lobpcg_finds_the_extreme_eigenpairs(largest):
    a, b = positive(matrices("float64", 30, 30)), positive(matrices("float64", 30, 31))
    spectrum = np.sort(np.linalg.eigvals(np.linalg.solve(b.numpy(), a.numpy())).real)
    for given in (a, a.to_sparse(), a.clone().requires_grad_()):
        values, vectors = (x.detach() for x in pb.lobpcg(given, k=2, B=b, largest=largest))
        np.testing.assert_allclose(values.numpy(), (spectrum[::-1] if largest else spectrum)[:2])
        np.testing.assert_allclose((a @ vectors).numpy(), (b @ vectors * values).numpy(), atol=1e-6)


def test_autocast_factorises_in_float32():
    a = positive(matrices("float32", 4, 4)).bfloat16()
    with pb.autocast("cpu"):
        results = linalg.inv(a), linalg.pinv(a)
    for result in results:
        assert_near(result, np.linalg.inv(a.float().numpy()))


def test_results_have_names_and_go_to_out():
    a, out = matrices("float64", 3, 2), (pb.empty(0, dtype=pb.float64), pb.empty(0, dtype=pb.float64))
    linalg.qr(a, out=out)
    named = linalg.qr(a)
    assert repr(named).startswith("torch.return_types.linalg_qr(")
    assert pb.equal(named.Q, out[0])
    assert pb.equal(named.R, out[1])


def check_large_solution():
    for a in (positive(matrices("float64", 200, 200)), positive(matrices("float64", 5, 60, 60))):
        assert_near(linalg.inv(a) @ a, np.eye(a.shape[-1]))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_any_number_of_threads_serves_and_so_does_a_forked_child():
    before = pb.get_num_threads()
    try:
        for threads in (1, 3, 2):
            pb.set_num_threads(threads)
            check_large_solution()
        a = positive(matrices("float64", 200, 200))
        child = multiprocessing.get_context("fork").Process(target=linalg.inv, args=(a,), daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0
    finally:
        pb.set_num_threads(before)


def test_openblas_is_loaded_on_first_use_and_leaves_the_environment_alone():
    program = """
import ctypes, os
os.environ.pop("OPENBLAS_CORETYPE", None)
import pullback
is_loaded = lambda: "libopenblas" in open("/proc/self/maps").read()
assert not is_loaded()
pullback.eye(2).inverse()
assert is_loaded()
assert not ctypes.CDLL(None).getenv(b"OPENBLAS_CORETYPE")
"""
    subprocess.run([sys.executable, "-c", program], check=True)

"""Batches that take the kernels with one matrix in each lane, against NumPy and by reconstruction."""

import numpy as np
import pytest

import pullback
from pullback import linalg

COUNT = 37
SHAPES = [(1, 1), (2, 2), (3, 3), (8, 8), (16, 16), (7, 3), (3, 7), (16, 1), (1, 5)]
SIDES = [1, 2, 3, 8, 16]

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def general(shape, dtype, seed=0):
    return np.random.default_rng(seed).standard_normal((COUNT, *shape)).astype(dtype)


def awkward(shape, dtype):
    """Singular, repeated, graded, tiny and huge matrices among ordinary ones."""
    a = general(shape, dtype)
    a[0], a[1], a[2] = 0, 1, np.eye(*shape)
    a[3] = a[3, :, :1] * a[3, :1]
    a[4] *= np.logspace(0, -15, shape[1], dtype=dtype)
    a[5] *= np.finfo(dtype).tiny * 1e8
    a[6] *= np.finfo(dtype).max / 1e4
    a[7, :, 0] = 0
    return a


def assert_near(actual, expected, relative_to=None, slack=40):
    actual = np.asarray(actual)
    expected = np.broadcast_to(expected, actual.shape)
    scale = np.abs(expected if relative_to is None else relative_to).reshape(COUNT, -1).max(1)
    error = np.abs(actual - expected).reshape(COUNT, -1).max(1)
    assert (error <= slack * np.finfo(actual.dtype).eps * scale).all()


def assert_orthonormal_columns(q):
    assert_near(q.mT @ q, np.eye(q.shape[-1]))


@pytest.mark.parametrize("n", SIDES)
def test_cholesky_reads_one_triangle(n, dtype):
    a = general((n, n), dtype)
    positive = a @ a.swapaxes(1, 2) + n * np.eye(n, dtype=dtype)
    littered = pullback.tensor(np.where(np.tri(n, dtype=bool), positive, dtype("nan")))
    assert_near(linalg.cholesky(littered), np.linalg.cholesky(positive.astype(float)))


def test_a_failure_is_reported_for_its_own_matrix(dtype):
    a = pullback.tensor(np.tile(np.eye(4, dtype=dtype), (COUNT, 1, 1)))
    a[35, 2, 2] = 0
    expected = [3 if i == 35 else 0 for i in range(COUNT)]
    assert linalg.cholesky_ex(a).info.tolist() == expected
    assert linalg.inv_ex(a).info.tolist() == expected
    a[35, 2, 1] = float("nan")
    assert linalg.det(a).isnan().tolist() == [bool(info) for info in expected]
    for function in (linalg.cholesky, linalg.eigh, linalg.svd):
        with pytest.raises(linalg.LinAlgError, match="35"):
            function(a)


@pytest.mark.parametrize("shape", SHAPES)
def test_lu_has_the_pivots_of_a_single_matrix(shape, dtype):
    a = pullback.tensor(general(shape, dtype))
    p, lower, upper = linalg.lu(a)
    assert_near(p @ lower @ upper, a.numpy())
    assert linalg.lu_factor(a).pivots.tolist() == [linalg.lu_factor(each).pivots.tolist() for each in a]


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("n", SIDES)
def test_solutions_satisfy_their_systems(n, left, dtype):
    a, b = pullback.tensor(general((n, n), dtype)), pullback.tensor(general((n, 5) if left else (5, n), dtype, 1))
    systems = [(a, linalg.solve(a, b, left=left))]
    for upper in (True, False):
        part, strict = (a.triu(), a.triu(1)) if upper else (a.tril(), a.tril(-1))
        systems.append((part, linalg.solve_triangular(a, b, upper=upper, left=left)))
        unit = linalg.solve_triangular(a, b, upper=upper, left=left, unitriangular=True)
        systems.append((strict + pullback.eye(n), unit))
    for matrix, x in systems:
        assert_near(matrix @ x if left else x @ matrix, b.numpy(), x.numpy())


@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize("shape", SHAPES)
def test_qr_has_the_signs_of_lapack(shape, mode, dtype):
    a = general(shape, dtype)
    expected = np.linalg.qr(a.astype(float), mode)[1]
    assert_near(linalg.qr(pullback.tensor(a), mode).R, expected, slack=400)
    a = awkward(shape, dtype)
    q, r = linalg.qr(pullback.tensor(a), mode)
    assert_orthonormal_columns(q)
    assert_near(q @ r, a)
    assert r.equal(r.triu())


@pytest.mark.parametrize("triangle", ["L", "U"])
@pytest.mark.parametrize("n", SIDES)
def test_eigh_diagonalises(n, triangle, dtype):
    a = awkward((n, n), dtype)
    half = np.tril(a) if triangle == "L" else np.triu(a)
    symmetric = half + half.swapaxes(1, 2) * (1 - np.eye(n, dtype=dtype))
    values, vectors = linalg.eigh(pullback.tensor(a), triangle)
    assert_near(values, np.linalg.eigvalsh(symmetric.astype(float)))
    assert linalg.eigvalsh(pullback.tensor(a), triangle).equal(values)
    assert_orthonormal_columns(vectors)
    assert_near(vectors * values[:, None] @ vectors.mT, symmetric)


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_svd_reconstructs(shape, full, dtype):
    a, k = awkward(shape, dtype), min(shape)
    u, s, vh = linalg.svd(pullback.tensor(a), full)
    assert_near(s, np.linalg.svd(a.astype(float), compute_uv=False))
    assert linalg.svdvals(pullback.tensor(a)).equal(s)
    assert_orthonormal_columns(u)
    assert_orthonormal_columns(vh.mT)
    assert_near(u[..., :k] * s[:, None] @ vh[:, :k], a)

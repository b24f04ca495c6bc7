"""A singular, non-finite or malformed matrix gives an error or a result that says so, and never stops the process."""

import contextlib
import math

import pytest

import pullback as pb
from pullback import linalg

ONE_BAD = pb.stack([pb.eye(3), pb.ones(3, 3)])
REFUSALS = {
    "leading minor of order 2": linalg.cholesky,
    "diagonal element 2 is zero": linalg.inv,
    "matrix is singular": lambda a: linalg.solve(a, pb.ones(3)),
    r"U\[2,2\] is zero": linalg.lu_factor,
    r"D\[2,2\] is zero": linalg.ldl_factor,
    "diagonal element 1 is zero": lambda a: pb.cholesky_inverse(a - a[..., :1, 1:2]),
    "full rank": lambda a: linalg.lstsq(
        a.triu() * (1 - a[..., 1:, :1].sum(-2, True) / 2 * pb.eye(3)), a, driver="gels"
    ),
}
each_refusal = pytest.mark.parametrize(("message", "function"), REFUSALS.items())


@each_refusal
def test_the_error_names_the_matrix_and_the_cause(message, function):
    for call in (function, pb.vmap(function)):
        with pytest.raises(linalg.LinAlgError, match=rf"Batch element 1\).*{message}"):
            call(ONE_BAD)


@each_refusal
def test_compiled_code_raises_at_the_line_of_the_call(message, function):
    @pb.compile
    def attempt(a):
        try:
            function(a * 1)
        except linalg.LinAlgError as error:
            return str(error)

    assert attempt(ONE_BAD[0]) is None
    assert message.replace("\\", "") in attempt(ONE_BAD[1])


def test_the_error_has_pytorchs_names():
    assert linalg.LinAlgError is pb._C._LinAlgError
    assert issubclass(linalg.LinAlgError, RuntimeError)


@pytest.mark.parametrize("function", [linalg.cholesky_ex, linalg.inv_ex, linalg.lu_factor_ex, linalg.ldl_factor_ex])
def test_ex_forms_raise_only_when_asked(function):
    assert function(ONE_BAD).info.tolist() == [0, 2]
    with pytest.raises(linalg.LinAlgError):
        function(ONE_BAD, check_errors=True)


def test_a_singular_matrix_has_a_determinant_and_a_condition():
    assert [x.tolist() for x in linalg.slogdet(ONE_BAD)] == [[1, 0], [0, -math.inf]]
    assert linalg.det(ONE_BAD).tolist() == [1, 0]
    assert linalg.cond(ONE_BAD, 1).tolist() == [1, math.inf]


def with_element(value, size, dtype):
    a = pb.eye(size, dtype=dtype) * size + 0.5
    a[size // 2, size // 2] = value
    return a


ITERATIVE = [linalg.eigh, linalg.eigvalsh, linalg.eig, linalg.eigvals, linalg.svd, linalg.svdvals, linalg.pinv]
ITERATIVE += [lambda a, driver=driver: linalg.lstsq(a, a, driver=driver) for driver in ("gelsy", "gelsd", "gelss")]
DIRECT = [linalg.inv, linalg.det, linalg.slogdet, linalg.lu, linalg.qr, pb.geqrf, linalg.matrix_exp]


@pytest.mark.parametrize("dtype", [pb.float32, pb.complex128])
@pytest.mark.parametrize("size", [1, 3, 70])
def test_nan_is_refused_or_passed_on(size, dtype, capfd):
    a = with_element(math.nan, size, dtype)
    for function in (*ITERATIVE, linalg.ldl_factor):
        with pytest.raises(linalg.LinAlgError, match="non-finite"):
            function(a)
    with pytest.raises(linalg.LinAlgError, match=f"order {size // 2 + 1} "):
        linalg.cholesky(a)
    for function in DIRECT:
        results = function(a)
        assert any(x.isnan().any() for x in (results if isinstance(results, tuple) else [results]))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", [pb.float32, pb.complex64])
@pytest.mark.parametrize("value", [math.inf, 3e38, 1e-44])
def test_extreme_elements_never_upset_lapack(value, dtype, capfd):
    for a in (with_element(value, 40, dtype), pb.full((40, 40), value, dtype=dtype)):
        for function in (*ITERATIVE, *DIRECT, linalg.cholesky, linalg.ldl_factor):
            with contextlib.suppress(linalg.LinAlgError):
                function(a)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("pivots", [[0, 1, 2], [1, 2, 4], [1, 2, -3], [-2, 2, 3]])
def test_pivots_are_checked(pivots):
    a, pivots = pb.eye(3), pb.tensor(pivots, dtype=pb.int32)
    for function in (linalg.lu_solve, linalg.ldl_solve, lambda lu, pivots, _: pb.lu_unpack(lu, pivots)):
        with pytest.raises(RuntimeError, match="pivots"):
            function(a, pivots, a)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("at least 2 dimensions", lambda: linalg.qr(pb.ones(3))),
        ("square", lambda: linalg.inv(pb.ones(2, 3))),
        ("floating point or complex", lambda: linalg.svd(pb.ones(2, 2).long())),
        ("convert to float32", lambda: linalg.cholesky(pb.eye(2).half())),
        ("same dtype", lambda: linalg.solve(pb.eye(2), pb.eye(2).double())),
        ("AX = B", lambda: linalg.solve(pb.eye(2), pb.eye(3))),
        ("XA = B", lambda: linalg.solve_triangular(pb.eye(2), pb.ones(2, 3), upper=True, left=False)),
        ("UPLO", lambda: linalg.eigh(pb.eye(2), "X")),
        ("mode", lambda: linalg.qr(pb.eye(2), "raw")),
        ("driver", lambda: linalg.lstsq(pb.eye(2), pb.eye(2), driver="fast")),
    ],
)
def test_malformed_operands_are_named(message, call):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_rounding_seldom_makes_a_nearly_singular_matrix_exactly_singular():
    """Fits such as that of a homography solve such systems, on purpose."""
    rows = pb.randn(200, 40, 8, generator=pb.Generator().manual_seed(0))
    rows = pb.cat([rows, rows.sum(-1, keepdim=True) / 3], -1)
    assert sum(bool(linalg.lu_factor_ex(each.mT @ each).info) for each in rows) <= 2

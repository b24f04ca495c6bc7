"""Special functions, and pointwise ops on how numbers are stored."""

from ..rows import INTEGERS, S, given, positive, row, strided, t

ANY = S(strided(2, 2))
PAIR = S(t(2, 1), strided(2))
POSITIVE = S(positive(3))
UNIT = S(t(3, low=0.05, high=0.95)).without(*INTEGERS, "bool", because="no integer lies in the domain")
WHOLE = S(t(3, low=1, high=12, dtype="int32"), t(2, 1, low=0, high=4, dtype="int64"))
ROUGH_ORACLE = {"without": ["oracle's gradients"], "because": "PyTorch's trigamma has only nine digits"}
INF, NAN = float("inf"), float("nan")
WITHOUT_DERIVATIVES = """special_airy_ai
    special_modified_bessel_i0 special_modified_bessel_i1 special_modified_bessel_k0 special_modified_bessel_k1
    special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1 special_spherical_bessel_j0"""
CHEBYSHEV = [f"special_{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"]
POLYNOMIALS = f"""special_hermite_polynomial_h special_hermite_polynomial_he special_laguerre_polynomial_l
    special_legendre_polynomial_p {" ".join(CHEBYSHEV)}"""


def constant(data):
    return given(data, "float64")


def only_values(*samples):
    because = "these points have no derivative"
    return [each.without("differences", "oracle's gradients", "vmap", because=because) for each in samples]


def only_in_other(name):
    def call(lib, x):
        return getattr(lib, name)(lib.tensor([[0.5], [4.0], [30.0]], dtype=x.dtype, device=x.device), x)

    return row(name, S(t(2, low=0.2, high=9)).without(*INTEGERS, "bool", because="PyTorch refuses them"), call=call)


ROWS = [
    row("asinh erfc exp2 i0 sinc deg2rad rad2deg frac positive signbit isposinf isneginf nan_to_num", ANY),
    row("special_i1 special_ndtr special_log_ndtr", ANY),
    row("special_i0e special_i1e", ANY, S(constant([-35.5, -19, 21, 800]))),
    row(WITHOUT_DERIVATIVES, *only_values(S(t(2, 3, low=0.1, high=4)))),
    row(
        "special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1",
        *only_values(S(t(2, 3, low=0.1, high=4)).without("float64", because="PyTorch's have only about ten digits")),
    ),
    row(
        POLYNOMIALS,
        *only_values(
            S(t(2, 1), given([-1, 0, 1, 2.5, 7])).without("uint8", because="the degree 255 overflows"),
            S(t(2), 3),
            S(0.25, given([2, 5])),
        ),
    ),
    row("special_zeta", S(t(2, low=0.5, high=4)), call=lambda lib, q: lib.special.zeta(2.5, q)),
    row("special_erfcx", S(given([-1, 0.5, 11, 13, 900]))),
    row("sgn", ANY, without=["oracle's gradients"], because="PyTorch's gradient is a zero without elements to read"),
    row("lgamma special_entr", POSITIVE),
    row("lgamma", S(constant([-2.3, -0.4, 40.5]))),
    row("digamma", POSITIVE, S(constant([-2.3, 40.5])), **ROUGH_ORACLE),
    row("polygamma", S(0, positive(2)), **ROUGH_ORACLE),
    row("polygamma", S(2, constant([-1.3, 0.7, 25])), S(4, positive(2))),
    row("acosh", S(t(3, low=1.5))),
    row("atanh erfinv logit special_ndtri", UNIT),
    row("logit", S(given([0.125, 0.5, 0.875]), 0.25)),
    row("mvlgamma", S(t(3, low=2, high=5), 3)),
    *map(only_in_other, ["igamma", "igammac"]),
    row("xlogy special_xlog1py", S(t(2, 1), positive(2)), S(2, positive(2)), S(t(2), 1.5)),
    row("logaddexp logaddexp2 hypot copysign fmax fmin rsub", PAIR),
    row("logaddexp", S(given([1, 2]), given([1, 900]))),
    row("rsub", S(t(2), 3, alpha=2)),
    row("float_power", S(positive(2, 1), t(2)), S(2, t(2)), S(t(2), 2)),
    row("ldexp", S(t(2), given([1, 3], "int32")), S(t(2), given([-1.5, 2], "float64"))),
    row("round", S(constant([1.2345, -71.5]), decimals=2), S(constant([1.5, -76.5]), decimals=-1)),
    row("frexp", S(given([0.3, -5, 100]))),
    row("heaviside nextafter", *only_values(S(given([0, 1, -2, 3]), given([2, 0, -3, 3])))),
    row("nan_to_num", *only_values(S(constant([NAN, INF, -INF]), 1, neginf=-2))),
    row(
        "fmax fmin logaddexp xlogy", *only_values(S(constant([NAN, INF, -INF, 0, 0]), constant([1, INF, -INF, NAN, 0])))
    ),
    row("erfinv special_ndtri lgamma digamma", *only_values(S(constant([-1, 0, 1e-300, 1 - 1e-15, 1, 2])))),
    row("gcd lcm", WHOLE, S(given([-4, 0, 0], "int64"), given([6, 0, -5], "int64"))),
    row("bitwise_left_shift bitwise_right_shift", WHOLE, S(given([-9, 9], "int8"), 70), S(5, given([1], "int64"))),
    row("shifts", WHOLE, call=lambda lib, a, b: (a << b, a >> 1, 3 << b, 99 >> b)),
]

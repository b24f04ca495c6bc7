"""Special functions under their `special` names."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from . import _op_stubs as _ops
else:
    from ._C import ops as _ops

airy_ai = _ops._special_airy_ai
bessel_j0 = _ops._special_bessel_j0
bessel_j1 = _ops._special_bessel_j1
bessel_y0 = _ops._special_bessel_y0
bessel_y1 = _ops._special_bessel_y1
chebyshev_polynomial_t = _ops._special_chebyshev_polynomial_t
chebyshev_polynomial_u = _ops._special_chebyshev_polynomial_u
chebyshev_polynomial_v = _ops._special_chebyshev_polynomial_v
chebyshev_polynomial_w = _ops._special_chebyshev_polynomial_w
digamma = psi = _ops.digamma
entr = _ops._special_entr
erf = _ops.erf
erfc = _ops.erfc
erfcx = _ops._special_erfcx
erfinv = _ops.erfinv
exp2 = _ops.exp2
expit = _ops.sigmoid
expm1 = _ops.expm1
gammainc = _ops.igamma
gammaincc = _ops.igammac
gammaln = _ops.lgamma
hermite_polynomial_h = _ops._special_hermite_polynomial_h
hermite_polynomial_he = _ops._special_hermite_polynomial_he
i0 = _ops.i0
i0e = _ops._special_i0e
i1 = _ops._special_i1
i1e = _ops._special_i1e
laguerre_polynomial_l = _ops._special_laguerre_polynomial_l
legendre_polynomial_p = _ops._special_legendre_polynomial_p
log1p = _ops.log1p
log_ndtr = _ops._special_log_ndtr
log_softmax = _ops.log_softmax
logit = _ops.logit
logsumexp = _ops.logsumexp
modified_bessel_i0 = _ops._special_modified_bessel_i0
modified_bessel_i1 = _ops._special_modified_bessel_i1
modified_bessel_k0 = _ops._special_modified_bessel_k0
modified_bessel_k1 = _ops._special_modified_bessel_k1
multigammaln = _ops.mvlgamma
ndtr = _ops._special_ndtr
ndtri = _ops._special_ndtri
polygamma = _ops.polygamma
round = _ops.round
scaled_modified_bessel_k0 = _ops._special_scaled_modified_bessel_k0
scaled_modified_bessel_k1 = _ops._special_scaled_modified_bessel_k1
shifted_chebyshev_polynomial_t = _ops._special_shifted_chebyshev_polynomial_t
shifted_chebyshev_polynomial_u = _ops._special_shifted_chebyshev_polynomial_u
shifted_chebyshev_polynomial_v = _ops._special_shifted_chebyshev_polynomial_v
shifted_chebyshev_polynomial_w = _ops._special_shifted_chebyshev_polynomial_w
sinc = _ops.sinc
softmax = _ops.softmax
spherical_bessel_j0 = _ops._special_spherical_bessel_j0
xlog1py = _ops._special_xlog1py
xlogy = _ops.xlogy
zeta = _ops._special_zeta

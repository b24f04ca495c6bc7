"""Special functions under their `special` names."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from . import _op_stubs as _ops
else:
    from ._C import ops as _ops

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
i0 = _ops.i0
i1 = _ops._special_i1
log1p = _ops.log1p
log_ndtr = _ops._special_log_ndtr
log_softmax = _ops.log_softmax
logit = _ops.logit
logsumexp = _ops.logsumexp
multigammaln = _ops.mvlgamma
ndtr = _ops._special_ndtr
ndtri = _ops._special_ndtri
polygamma = _ops.polygamma
round = _ops.round
sinc = _ops.sinc
softmax = _ops.softmax
xlog1py = _ops._special_xlog1py
xlogy = _ops.xlogy

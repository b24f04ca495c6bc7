"""Special functions under their `special` names."""

from . import _C

digamma = psi = _C.ops.digamma
entr = _C.ops._special_entr
erf = _C.ops.erf
erfc = _C.ops.erfc
erfcx = _C.ops._special_erfcx
erfinv = _C.ops.erfinv
exp2 = _C.ops.exp2
expit = _C.ops.sigmoid
expm1 = _C.ops.expm1
gammainc = _C.ops.igamma
gammaincc = _C.ops.igammac
gammaln = _C.ops.lgamma
i0 = _C.ops.i0
i1 = _C.ops._special_i1
log1p = _C.ops.log1p
log_ndtr = _C.ops._special_log_ndtr
log_softmax = _C.ops.log_softmax
logit = _C.ops.logit
logsumexp = _C.ops.logsumexp
multigammaln = _C.ops.mvlgamma
ndtr = _C.ops._special_ndtr
ndtri = _C.ops._special_ndtri
polygamma = _C.ops.polygamma
round = _C.ops.round
sinc = _C.ops.sinc
softmax = _C.ops.softmax
xlog1py = _C.ops._special_xlog1py
xlogy = _C.ops.xlogy

"""Settings for cuDNN, which change nothing."""

from types import SimpleNamespace

from .._compat import accelerator as _accelerator

enabled = allow_tf32 = True
benchmark = deterministic = False
fp32_precision = "none"
conv, rnn = SimpleNamespace(fp32_precision="tf32"), SimpleNamespace(fp32_precision="tf32")

is_available = _accelerator.is_available
version = _accelerator.do_nothing
flags = _accelerator.unchanged

"""Pullback chooses for itself where to use oneDNN, and has no tensors in its layout."""

from .._compat import accelerator as _accelerator

enabled = True
deterministic = False

is_available = _accelerator.is_available
flags = _accelerator.unchanged

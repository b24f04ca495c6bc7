"""There is no MPS device."""

from .._compat import accelerator as _accelerator

is_available = is_built = _accelerator.is_available

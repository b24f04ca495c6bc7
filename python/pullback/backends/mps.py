"""There is no MPS device."""

from .. import _accelerator

is_available = is_built = _accelerator.is_available

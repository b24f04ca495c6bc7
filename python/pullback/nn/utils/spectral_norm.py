"""Where programs and pickled models look for the hook-based spectral norm."""

from ... import _pickled_names
from ._hooked_norms import SpectralNorm, remove_spectral_norm, spectral_norm

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]


_pickled_names.publish_exports(__name__)

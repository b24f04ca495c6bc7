"""Where programs and pickled models look for the hook-based spectral norm."""

from ._hooked_norms import SpectralNorm, remove_spectral_norm, spectral_norm

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]

"""Where programs and pickled models look for the hook-based weight norm."""

from ._hooked_norms import WeightNorm, remove_weight_norm, weight_norm

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]

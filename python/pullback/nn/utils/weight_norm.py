"""Where programs and pickled models look for the hook-based weight norm."""

from ... import _pickled_names
from ._hooked_norms import WeightNorm, remove_weight_norm, weight_norm

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]


_pickled_names.publish_exports(__name__)

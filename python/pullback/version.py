"""The version of the API, and of the accelerator libraries, of which there are none."""

from .torch_version import __version__

__all__ = ["__version__", "cuda", "debug", "git_version", "hip", "rocm", "xpu"]

cuda = hip = rocm = xpu = None
debug = False
git_version = "unknown"

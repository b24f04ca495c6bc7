"""The older name of `distributed.tensor`."""

from .tensor import *  # noqa: F403

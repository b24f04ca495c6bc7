"""Writing TensorBoard's event files. It needs no other package."""

from .writer import SummaryWriter

__all__ = ["SummaryWriter"]

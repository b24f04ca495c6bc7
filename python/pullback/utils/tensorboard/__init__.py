"""Writes TensorBoard's event files.

`SummaryWriter` encodes its few kinds of message itself, so it needs neither TensorBoard nor a protobuf library.
"""

from .writer import SummaryWriter

__all__ = ["SummaryWriter"]

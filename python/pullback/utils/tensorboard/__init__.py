"""Writes TensorBoard's event files.

`SummaryWriter` encodes its few kinds of message itself, so it needs neither TensorBoard nor a protobuf library.
"""

from .writer import FileWriter, SummaryWriter

__all__ = ["FileWriter", "SummaryWriter"]

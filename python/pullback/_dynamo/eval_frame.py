"""The name by which libraries recognise a compiled module."""

from ..compiler._module import CompiledModule

OptimizedModule = CompiledModule


def is_dynamo_supported() -> bool:
    """True, as `compile` works wherever the package does."""
    return True

"""What the two containers of parameters do with an entry."""

from typing import Any

from ..._tensor import Tensor
from ..parameter import Parameter


def as_parameter(value: Any) -> Any:
    """Wraps a plain tensor, and leaves anything else as it is."""
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"Parameter containing: [{value.dtype} of size {'x'.join(map(str, value.shape))}]"
    return repr(value)

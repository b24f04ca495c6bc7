"""The choice among attention kernels. Pullback has one, so the choice is accepted and changes nothing."""

import contextlib
import enum
from collections.abc import Iterator, Sequence


class SDPBackend(enum.Enum):
    """The kernels that a program may ask `sdpa_kernel` for."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False) -> Iterator[None]:
    """A block that changes nothing, because attention chooses its own kernel."""
    yield

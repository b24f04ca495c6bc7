"""Seeds and the state of random number generators."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Self

from . import _C, _dtypes
from ._tensor import Tensor

_STATE_VERSION = 1
_STATE_BYTES = 17
# PyTorch's state has no version byte, so only its length tells it from a later version of Pullback's.
_PYTORCH_STATE_BYTES = 5056


class Generator:
    """A Philox seed and a count of draws. The numbers differ from PyTorch's for the same seed."""

    def __init__(self, device: Any = "cpu") -> None:
        self.device = _dtypes.device(device)._available()
        self._native = _C._Generator(0)

    def manual_seed(self, seed: int) -> Self:
        if not -(2**63) <= int(seed) < 2**64:
            raise ValueError(f"manual_seed: the seed must fit in 64 bits, got {seed}")
        self._native.state = (int(seed) % 2**64, 0)
        return self

    def seed(self) -> int:
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        return int(self._native.state[0])

    def get_state(self) -> Tensor:
        """A version byte, then the seed and the count as little-endian 64-bit numbers."""
        data = [_STATE_VERSION, *b"".join(number.to_bytes(8, "little") for number in self._native.state)]
        state: Tensor = _C._from_buffer(bytearray(data))
        return state

    def set_state(self, new_state: Tensor) -> Self:
        if getattr(new_state, "dtype", None) is not _dtypes.uint8:
            kind = new_state.dtype if isinstance(new_state, Tensor) else type(new_state).__name__
            raise TypeError(f"set_state: expected the uint8 tensor that get_state gives, got {kind}")
        data = bytes(new_state.flatten().tolist())
        if len(data) == _PYTORCH_STATE_BYTES:
            raise RuntimeError(
                "set_state: this is a state of PyTorch's Mersenne Twister, which Pullback's Philox generator cannot "
                "continue from; use manual_seed instead"
            )
        if data and data[0] != _STATE_VERSION:
            raise RuntimeError(
                f"set_state: the state has version {data[0]}, and Pullback {_C.__version__} reads version "
                f"{_STATE_VERSION}; a later release made it, or get_state did not"
            )
        if new_state.shape != (_STATE_BYTES,):
            raise RuntimeError(f"set_state: expected a state of shape [{_STATE_BYTES}], got {list(new_state.shape)}")
        self._native.state = (int.from_bytes(data[1:9], "little"), int.from_bytes(data[9:], "little"))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self.get_state()

    __setstate__ = set_state


default_generator = Generator()
default_generator._native = _C._default_generator

manual_seed = default_generator.manual_seed
seed = default_generator.seed
initial_seed = default_generator.initial_seed
get_rng_state = default_generator.get_state
set_rng_state = default_generator.set_state


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, *, device_type: str | None = None) -> Iterator[None]:
    """Puts the default generator back as it was when the block ends."""
    state = default_generator._native.state
    try:
        yield
    finally:
        if enabled:
            default_generator._native.state = state

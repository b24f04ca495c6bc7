"""Seeds and the state of random number generators."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Self

from . import _C, _dtypes
from ._tensor import Tensor

# The seed of a new generator of PyTorch's.
_PYTORCHS_FIRST_SEED = 67280421310721


class Generator:
    """A stream of random numbers. When it is made or seeded, it takes the engine that `get_engine` names."""

    def __init__(self, device: Any = "cpu") -> None:
        self.device = _dtypes.device(device)._available()
        self._native = _C._Generator(_PYTORCHS_FIRST_SEED if _C._default_generator.is_twister else 0)

    def manual_seed(self, seed: int) -> Self:
        if not -(2**63) <= int(seed) < 2**64:
            raise ValueError(f"manual_seed: the seed must fit in 64 bits, got {seed}")
        self._native.manual_seed(int(seed) % 2**64)
        return self

    def seed(self) -> int:
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        return int(self._native.seed)

    def get_state(self) -> Tensor:
        """17 bytes for Philox. With PyTorch's engine, the bytes that PyTorch gives."""
        state: Tensor = _C._from_buffer(self._native.to_bytes())
        return state

    def set_state(self, new_state: Tensor) -> Self:
        """Continues from a state of Pullback's or of PyTorch's, with the engine that it belongs to."""
        if getattr(new_state, "dtype", None) is not _dtypes.uint8:
            kind = new_state.dtype if isinstance(new_state, Tensor) else type(new_state).__name__
            raise TypeError(f"set_state: expected the uint8 tensor that get_state gives, got {kind}")
        self._native.load_bytes(bytes(new_state.flatten().tolist()))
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


def get_engine() -> str:
    """The engine of the default generator: "philox" or "pytorch"."""
    return "pytorch" if _is_pytorchs(None) else "philox"


def set_engine(name: str) -> None:
    """With "pytorch", a seed gives PyTorch's own numbers. "philox", the default, is faster.

    A change restarts the default generator from its seed. Other generators follow when they are made or seeded.
    """
    if name not in ("philox", "pytorch"):
        raise ValueError(f"set_engine: the engine must be 'philox' or 'pytorch', got {name!r}")
    _C._use_twister(name == "pytorch")


def _is_pytorchs(generator: Generator | None) -> bool:
    """Whether draws from it must come in PyTorch's order. None means the default generator."""
    return bool((generator or default_generator)._native.is_twister)


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, *, device_type: str | None = None) -> Iterator[None]:
    """Puts the default generator back as it was when the block ends."""
    state = default_generator._native.state
    try:
        yield
    finally:
        if enabled:
            default_generator._native.state = state

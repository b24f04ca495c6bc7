"""Settings that programs make and read back. Pullback is always deterministic, and always uses full precision."""

from typing import Any

_values: dict[str, Any] = {"deterministic": False, "warn_only": False, "precision": "highest", "interop_threads": 1}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    _values.update(deterministic=mode, warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    return _values["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    return _values["warn_only"]


def set_float32_matmul_precision(precision: str) -> None:
    _values["precision"] = precision


def get_float32_matmul_precision() -> str:
    return _values["precision"]


def set_num_interop_threads(count: int) -> None:
    _values["interop_threads"] = count


def get_num_interop_threads() -> int:
    return _values["interop_threads"]


def set_flush_denormal(mode: bool) -> bool:
    """False, which means that the setting is not supported."""
    return False

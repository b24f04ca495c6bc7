"""Settings that programs make and read back. Pullback is always deterministic, and always uses full precision."""

import warnings
from typing import Any

_values: dict[str, Any] = {"deterministic": False, "warn_only": False, "precision": "highest", "interop_threads": 1}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Only records the setting, because every kernel is deterministic."""
    _values.update(deterministic=mode, warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """The `mode` last given to `use_deterministic_algorithms`."""
    return _values["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` last given to `use_deterministic_algorithms`."""
    return _values["warn_only"]


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, with the modes 0 or "default", 1 or "warn", and 2 or "error"."""
    level = {"default": 0, "warn": 1, "error": 2}.get(str(debug_mode), debug_mode)
    if level not in (0, 1, 2):
        raise RuntimeError(f"debug_mode must be 'default', 'warn', 'error', 0, 1 or 2, got {debug_mode!r}")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """The number of the mode that is set."""
    return 0 if not _values["deterministic"] else 1 if _values["warn_only"] else 2


def set_float32_matmul_precision(precision: str) -> None:
    """Only records the setting, because float32 products always use full precision."""
    if precision in ("highest", "high", "medium"):
        _values["precision"] = precision
    else:
        warnings.warn(f"the precision must be 'highest', 'high' or 'medium', so {precision!r} is ignored", stacklevel=2)


def get_float32_matmul_precision() -> str:
    """The value last given to `set_float32_matmul_precision`."""
    return _values["precision"]


def set_num_interop_threads(count: int) -> None:
    """Only records the setting, because ops run one after another."""
    _values["interop_threads"] = count


def get_num_interop_threads() -> int:
    """The value last given to `set_num_interop_threads`."""
    return _values["interop_threads"]


def set_flush_denormal(mode: bool) -> bool:
    """False, which means that the setting is not supported."""
    return False

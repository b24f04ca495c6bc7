"""Anomaly mode: a backward pass that fails, or makes a NaN, points to the forward line responsible."""

from .. import _C


class set_detect_anomaly:
    """Sets the mode at once for all threads. As a context manager, it sets it back at the end."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._earlier = _C.is_anomaly_enabled(), _C.is_anomaly_check_nan_enabled()
        _C.set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _C.set_anomaly_enabled(*self._earlier)


class detect_anomaly:
    """Turns the mode on for a block."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan

    def __enter__(self) -> None:
        self._setting = set_detect_anomaly(True, self.check_nan)

    def __exit__(self, *exception: object) -> None:
        self._setting.__exit__()

"""How torchrun reports that a job was stopped."""

import signal


class SignalException(Exception):  # noqa: N818
    """The launcher has received a signal, and has stopped the ranks with it."""

    def __init__(self, msg: str, sigval: signal.Signals) -> None:
        super().__init__(msg)
        self.sigval = sigval

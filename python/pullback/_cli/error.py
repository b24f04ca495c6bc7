"""The failures that the command reports as one line, with no traceback."""


class CommandError(Exception):
    """`status` is the exit status: 2 for a malformed command line, as under Python itself."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class ExampleError(Exception):
    """What is wrong with one example or chat. Whoever catches it knows which one that is."""

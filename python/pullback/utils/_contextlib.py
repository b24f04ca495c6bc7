"""The base class of context managers that are also decorators, at the path from which libraries import it."""

from ..autograd.grad_mode import _Switch


class _DecoratorContextManager(_Switch):
    def __new__(cls, *args: object, **kwargs: object) -> "_DecoratorContextManager":
        """Unlike `no_grad`, a subclass may take a function as an argument of its own."""
        return object.__new__(cls)

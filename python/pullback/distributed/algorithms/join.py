"""Training on ranks that have different numbers of batches."""

import abc
from collections.abc import Sequence
from typing import Any

from ..._functions.creation import tensor
from .._collectives import Work, all_reduce
from .._groups import get_world_size, native_group

__all__ = ["Join", "JoinHook", "Joinable"]


class JoinHook:
    """What a rank that has run out of inputs does for a `Joinable`."""

    def main_hook(self) -> None:
        """Takes part in the collectives of one iteration of the other ranks."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Runs once on every rank, when all have run out."""


class Joinable(abc.ABC):
    """Something that runs collectives in each iteration. It calls `Join.notify_join_context` before them."""

    _join: "Join | None" = None

    @abc.abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook:
        """It gets the keyword arguments of `Join`."""

    @property
    @abc.abstractmethod
    def join_device(self) -> Any:
        """The CPU."""

    @property
    @abc.abstractmethod
    def join_process_group(self) -> Any:
        """The group of its collectives."""


class Join:
    """A rank that reaches the end of this context answers the others' collectives, until all have reached it.

    List the joinables in the order in which they communicate. With `throw_on_early_termination`, all ranks raise
    instead, as soon as one runs out.
    """

    def __init__(
        self,
        joinables: Sequence[Joinable],
        enable: bool = True,
        throw_on_early_termination: bool = False,
        **kwargs: Any,
    ) -> None:
        if not joinables:
            raise ValueError("Join needs at least one joinable")
        self._group = joinables[0].join_process_group
        if len({native_group(each.join_process_group).handle() for each in joinables}) > 1:
            raise ValueError("the joinables of one Join must have the same process group")
        self._joinables = list(joinables) if enable else []
        self._hooks = [each.join_hook(**kwargs) for each in self._joinables]
        self._throws = throw_on_early_termination

    def __enter__(self) -> None:
        for each in self._joinables:
            each._join = self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for each in self._joinables:
            each._join = None
        if kind is not None or not self._joinables:
            return
        is_last = True
        while self._count_active(False).result()[0].item():
            is_last = False
            for hook in self._hooks:
                hook.main_hook()
        for hook in self._hooks:
            hook.post_hook(is_last)

    @staticmethod
    def notify_join_context(joinable: Joinable) -> Work | None:
        """Tells the other ranks that this one still has inputs. Only the first joinable of a `Join` communicates."""
        join = joinable._join
        return join._count_active(True) if join is not None and join._joinables[0] is joinable else None

    def _count_active(self, is_active: bool) -> Work:
        count = tensor([float(is_active)])
        work: Work = all_reduce(count, group=self._group, async_op=True)
        work.wait()
        if self._throws and 0 < count.item() < get_world_size(self._group):
            raise RuntimeError("at least one rank has exhausted its inputs, so all ranks raise")
        return work

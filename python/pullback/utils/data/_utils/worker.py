"""What makes batches: in the program's own process, or as the main function of a worker."""

import collections
import dataclasses
import os
import pickle
import queue
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .... import _C
from ....random import manual_seed, set_engine
from ..dataset import IterableDataset, _fetch_all
from ..sampler import _in_batches
from . import transport

# The loader sends (RESTART, None) before an epoch, (FETCH, indices) for each batch, and (STOP, None) at the end.
# A worker answers each FETCH, in order, with (BATCH, batch), (FAILED, (type, traceback)) or, when its stream has ended,
# (EXHAUSTED, None).
RESTART, FETCH, STOP, BATCH, FAILED, EXHAUSTED = range(6)


@dataclasses.dataclass
class Recipe:
    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: int | None
    drop_last: bool

    def fetch(self, indices: Any) -> Any:
        return self.collate(_fetch_all(self.dataset, indices) if self.batched else self.dataset[indices])

    @property
    def streams(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    def stream(self) -> Iterator[Any]:
        """What `collate` takes for each batch."""
        return _in_batches(self.dataset, self.batch_size, self.drop_last) if self.batch_size else iter(self.dataset)


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_this_worker: list[WorkerInfo] = []


def _generate_state(base_seed: int, worker_id: int) -> Any:
    """The seed that NumPy has in one of PyTorch's workers."""
    high, low = divmod(base_seed, 2**32)
    return np.random.SeedSequence([worker_id, low, high, 0]).generate_state(4)


def get_worker_info() -> WorkerInfo | None:
    """None outside a worker."""
    return _this_worker[-1] if _this_worker else None


def _failure(error: Exception) -> Any:
    try:
        return transport.pack((FAILED, (type(error), traceback.format_exc())))
    except (pickle.PicklingError, AttributeError):
        return transport.pack((FAILED, (RuntimeError, traceback.format_exc())))


def _requests(connection: Any) -> Iterator[tuple[int, Any]]:
    """Ends once told to stop, even with work in hand, or once the parent has died."""
    parent = os.getppid()
    waiting: collections.deque[tuple[int, Any]] = collections.deque()
    while os.getppid() == parent:
        try:
            while connection.poll(0 if waiting else 1):
                waiting.append(connection.recv())
                if waiting[-1][0] == STOP:
                    return
        except (EOFError, OSError):
            return
        if waiting:
            yield waiting.popleft()


def _send_each(answers: "queue.SimpleQueue[Any]", connection: Any) -> None:
    try:
        while True:
            transport.send(connection, *answers.get())
    except OSError:
        return


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(0)


def _leave_stopping_to_parent() -> None:
    """Ctrl-C and a launcher's SIGTERM reach the whole process group. The parent may still want batches."""
    parent = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=_end_with, args=(parent,), daemon=True).start())


def serve(
    connection: Any, recipe: Recipe, info: WorkerInfo, initialise: Callable[[int], object] | None, engine: str
) -> None:
    _leave_stopping_to_parent()
    _C.set_num_threads(1)
    _this_worker.append(info)
    set_engine(engine)
    manual_seed(info.seed)
    random.seed(info.seed)
    own_state = np.random.SeedSequence(info.seed).generate_state(4)
    np.random.seed(_generate_state(info.seed - info.id, info.id) if engine == "pytorch" else own_state)
    # Sending blocks until the loader wants the batch, and the next should be made meanwhile.
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_send_each, args=(answers, connection), daemon=True).start()
    stream = None
    for request, indices in _requests(connection):
        if request == RESTART:
            stream = None
            continue
        try:
            if initialise is not None:
                initialise(info.id)
                initialise = None
            if recipe.streams:
                stream = stream or map(recipe.collate, recipe.stream())
                answer = next(((BATCH, batch) for batch in stream), (EXHAUSTED, None))
            else:
                answer = (BATCH, recipe.fetch(indices))
            answers.put(transport.pack(answer))
        except Exception as error:  # noqa: BLE001 (the loader raises it)
            answers.put(_failure(error))

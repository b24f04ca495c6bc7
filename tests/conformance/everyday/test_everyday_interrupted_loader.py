"""After Ctrl-C, as in a notebook, a loader repeats no batch and drops none."""

import contextlib
import signal

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset


@pytest.fixture(autouse=True)
def alarms_interrupt():
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, earlier)


def take_until_interrupted(batches, seconds, taken):
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        for batch in batches:
            taken += [batch]  # A call here would let the interrupt fall between taking and keeping.
        signal.setitimer(signal.ITIMER_REAL, 0)


def numbers_in(batches):
    return torch.cat([numbers for (numbers,) in batches]).tolist()


def test_persistent_workers_give_a_whole_epoch_after_an_interrupted_one():
    loader = DataLoader(TensorDataset(torch.arange(64)), 2, num_workers=2, persistent_workers=True, timeout=20)
    for attempt in range(30):
        take_until_interrupted(iter(loader), 0.0002 + 0.0001 * attempt, [])
        assert numbers_in(loader) == list(range(64))


@pytest.mark.beyond_pytorch("the batch that was being made is lost")
@pytest.mark.parametrize("workers", [0, 2])
def test_an_interrupted_epoch_goes_on_where_it_was(workers):
    loader = DataLoader(TensorDataset(torch.arange(64)), 2, num_workers=workers, persistent_workers=workers > 0)
    for attempt in range(30):
        batches, taken = iter(loader), []
        take_until_interrupted(batches, 0.00002 + 0.00003 * attempt, taken)
        assert numbers_in([*taken, *batches]) == list(range(64))


@pytest.mark.beyond_pytorch("the epoch ends early")
def test_a_stream_that_was_interrupted_refuses_to_go_on():
    class Stream(IterableDataset):
        def __iter__(self):
            yield 1
            raise KeyboardInterrupt

    batches = iter(DataLoader(Stream(), 2))
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    with pytest.raises(RuntimeError, match="interrupt"):
        next(batches)

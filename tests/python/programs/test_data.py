"""Datasets, samplers and the loader's workers."""

import collections
import multiprocessing
import os
import time

import numpy as np
import pytest
from side_by_side import agrees, fails_alike

import pullback
from pullback.utils import data
from pullback.utils.data._utils.source import Source

Pair = collections.namedtuple("Pair", "left right")

SAMPLES = [
    {"pair": Pair(i, np.float32(i)), "list": [np.full((2, 1), i), i / 2, i > 1], "text": f"n{i}", "tuple": (i, "a")}
    for i in range(5)
]


@pytest.mark.parametrize("options", [{"batch_size": 2}, {"batch_size": 2, "drop_last": True}, {"batch_size": None}])
def test_batches_have_the_structure_and_dtypes_of_pytorch(options):
    def scenario(lib):
        loader = lib.utils.data.DataLoader(SAMPLES, **options)
        batches = list(loader)
        return len(loader), batches, [type(value).__name__ for value in batches[0].values()]

    agrees(scenario)


def test_datasets_combine():
    def scenario(lib):
        utils = lib.utils.data
        rows = utils.TensorDataset(lib.arange(8).view(4, 2), lib.arange(4))
        joined = rows + utils.Subset(rows, [3, 0])
        parts = utils.random_split(range(11), [0.5, 0.3, 0.2])
        picked = utils.DataLoader(joined, batch_sampler=[[5, 0], [-2]])
        stacked = utils.StackDataset(a=rows, b=range(4))[2]
        return list(picked), stacked, [len(part) for part in parts], sorted(i for part in parts for i in part)

    agrees(scenario)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [1, 7, 9])
def test_ranks_get_equal_shares(size, drop_last):
    def shares(lib, shuffle=False):
        samplers = [lib.utils.data.DistributedSampler(range(size), 3, r, shuffle, 0, drop_last) for r in range(3)]
        return [list(sampler) for sampler in samplers]

    agrees(shares)
    assert len({i for share in shares(pullback, True) for i in share}) == (size // 3 * 3 if drop_last else size)


def test_random_samplers_draw_what_they_promise():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(data.RandomSampler(range(3), replacement=True, num_samples=99)) == {0, 1, 2}
    assert set(data.WeightedRandomSampler([0, 1, 3], 99)) == {1, 2}
    assert sorted(data.SubsetRandomSampler([7, 2])) == [2, 7]


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 0}, {"num_workers": -1}, {"shuffle": True, "sampler": [0]}, {"persistent_workers": True}],
)
def test_contradictory_options_are_refused(options):
    fails_alike(lambda lib: lib.utils.data.DataLoader([1], **options), match=next(iter(options)))


class Calling(data.Dataset):
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return self.function(index)


def test_persistent_workers_serve_whole_epochs_after_an_abandoned_one():
    loader = data.DataLoader(Calling(lambda i: (i, os.getpid())), None, num_workers=2, persistent_workers=True)
    next(iter(loader))
    first = list(loader)
    assert [i for i, _ in first] == list(range(6)) and list(loader) == first
    del loader
    assert multiprocessing.active_children() == []


def test_the_order_does_not_depend_on_the_number_of_workers():
    def order(workers):
        pullback.manual_seed(1)
        return list(data.DataLoader(range(20), None, shuffle=True, num_workers=workers))

    assert order(0) == order(3)


def test_a_worker_convolves_after_the_parent_has_used_threads():
    def convolve(index):
        pullback.set_num_threads(2)
        pullback.ones(1 << 20).sum()
        return pullback.nn.functional.conv2d(pullback.ones(8, 16, 32, 32), pullback.ones(16, 16, 3, 3)).mean().item()

    threads = pullback.get_num_threads()
    try:
        assert [convolve(0)] * 6 == list(data.DataLoader(Calling(convolve), None, num_workers=1, timeout=60))
    finally:
        pullback.set_num_threads(threads)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda i: os._exit(3), "exited unexpectedly with code 3"), (lambda i: time.sleep(1), "timed out")],
)
def test_a_worker_that_dies_or_stalls_is_reported(function, message):
    with pytest.raises(RuntimeError, match=message):
        list(data.DataLoader(Calling(function), num_workers=1, timeout=0.5 if message == "timed out" else 0))
    assert multiprocessing.active_children() == []


def test_large_tensors_arrive_whole_and_hold_no_descriptor():
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    large = Calling(lambda i: (pullback.arange(20_000) + i, pullback.full((300, 100), i / 2).t()))
    kept = list(data.DataLoader(large, None, num_workers=1))
    assert all(a.equal(large[i][0]) and b.equal(large[i][1]) for i, (a, b) in enumerate(kept))
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_spawned_workers_get_the_dataset_by_pickle():
    rows = pullback.arange(6.0).view(3, 2)
    loader = data.DataLoader(data.TensorDataset(rows), 3, num_workers=1, multiprocessing_context="spawn")
    assert next(iter(loader))[0].equal(rows)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_writes_to_shared_memory(method):
    shared = pullback.zeros(4).share_memory_()
    child = multiprocessing.get_context(method).Process(
        target=pullback.Tensor.add_, args=(shared[:2], shared[2:].add_(1))
    )
    child.start()
    child.join()
    assert shared.is_shared() and shared.tolist() == [1, 1, 1, 1]


def test_an_interrupt_just_after_the_last_index_does_not_spoil_the_epoch():
    class InterruptedAfterExtending(collections.deque):
        def extend(self, items):
            super().extend(items)
            raise KeyboardInterrupt

    source = Source([])
    with pytest.raises(KeyboardInterrupt):
        source.draw(InterruptedAfterExtending())
    assert not source.draw(collections.deque())

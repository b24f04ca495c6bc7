"""Memory that tensors, their views, NumPy and child processes have in common."""

import resource
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.multiprocessing as mp


def write_rank(index, results):
    results[index] = index + 1


def test_views_follow_their_base_into_shared_memory():
    flat = torch.zeros(4)
    head = flat[:2]
    flat.share_memory_()
    flat += 1
    assert head.tolist() == [1, 1]
    assert head.is_shared()


def test_a_spawned_child_writes_into_the_tensor_that_it_was_given():
    results = torch.zeros(1)
    mp.spawn(write_rank, args=(results,), nprocs=1)
    assert results.tolist() == [1]


def test_uint16_from_numpy_keeps_its_bits():
    bits = np.array([0x3F80, 0x4000], dtype=np.uint16)
    assert torch.from_numpy(bits).view(torch.bfloat16).tolist() == [1, 2]


@pytest.mark.parametrize("wrap", [torch.from_numpy, lambda array: torch.asarray(array, copy=False)])
def test_uint16_from_numpy_sees_later_writes(wrap):
    tokens = np.zeros(3, dtype=np.uint16)
    tensor = wrap(tokens)
    tokens[:] = 5
    assert tensor.long().tolist() == [5, 5, 5]


def test_as_tensor_shares_a_memory_mapped_array(tmp_path):
    mapped = np.memmap(tmp_path / "values", dtype=np.float32, mode="w+", shape=2)
    torch.as_tensor(mapped).add_(1)
    assert mapped.tolist() == [1, 1]


def test_views_follow_their_base_when_it_grows():
    base = torch.zeros(2)
    head = base[:1]
    base.resize_(4).fill_(1)
    assert head.item() == 1


def test_a_write_through_a_reversed_slice_is_refused():
    x = torch.zeros(3)
    with pytest.raises((ValueError, RuntimeError), match="step"):
        x[::-1][0] = 1


@pytest.mark.beyond_pytorch("the write ends the process")
def test_a_file_that_is_mapped_for_reading_is_shared_and_refuses_writes(tmp_path):
    writer = np.memmap(tmp_path / "values", dtype=np.float32, mode="w+", shape=2)
    reader = np.memmap(tmp_path / "values", dtype=np.float32, mode="r")
    tensors = torch.as_tensor(reader[:2]), torch.frombuffer(reader, dtype=torch.float32)
    writer[:] = 1
    for tensor in tensors:
        assert tensor.tolist() == [1, 1]
        with pytest.raises(RuntimeError, match="read-only"):
            tensor[0] = 2


@pytest.mark.beyond_pytorch("it shares misaligned memory")
def test_a_write_that_cannot_reach_a_misaligned_buffer_is_refused():
    with pytest.raises(RuntimeError, match="misaligned"):
        torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1).fill_(1)


def test_aliases_of_every_kind_follow_the_storage():
    base = torch.zeros(2)
    data, bits = base.data, base.view(torch.int32)
    base.resize_(4).share_memory_().fill_(1)
    assert data.tolist() == [1, 1] and bits.tolist() == [0x3F800000] * 2
    assert data.is_shared() and bits.is_shared()


@pytest.mark.beyond_pytorch("the array dangles")
def test_an_array_stays_valid_when_its_tensor_moves_to_shared_memory():
    tensor = torch.ones(100_000)
    array = tensor.numpy()
    tensor.share_memory_()
    torch.zeros(100_000)
    assert array.sum() == 100_000


def test_memory_that_an_array_shares_cannot_grow():
    tensor = torch.zeros(2)
    array = tensor.numpy()
    for each in (tensor, torch.from_numpy(array)):
        with pytest.raises(RuntimeError, match="not resizable"):
            each.resize_(4)


@pytest.mark.filterwarnings("ignore")
def test_an_out_argument_of_another_shape_keeps_its_memory():
    buffer = torch.zeros(4)
    torch.add(torch.ones(2), 1, out=buffer[1:1])
    assert buffer.tolist() == [0, 2, 2, 0]


@pytest.mark.parametrize("write", [lambda x: x.resize_(1, 4), lambda x: x.view(torch.int32).zero_()])
def test_a_change_to_a_saved_tensor_is_noticed(write):
    data, weight = torch.ones(4, 1), torch.ones(4, 4, requires_grad=True)
    loss = (data * weight).sum()
    write(data)
    with pytest.raises(RuntimeError):
        loss.backward()


def fill_all(index, model, pieces):
    with torch.no_grad():
        for tensor in (model.weight, *pieces):
            tensor.fill_(3)


@pytest.mark.beyond_pytorch("it takes a file descriptor for each tensor")
def test_a_spawned_child_writes_into_a_model_and_many_views():
    model, bases = torch.nn.Linear(1, 1), [torch.zeros(2) for _ in range(1500)]
    mp.spawn(fill_all, args=(model, [base[1:] for base in bases]))
    assert model.weight.item() == 3 and all(base.tolist() == [0, 3] for base in bases)


def test_a_queue_passes_shared_memory_as_it_is():
    shared, queue = torch.zeros(2).share_memory_(), mp.SimpleQueue()
    queue.put(shared[1:])
    queue.get().fill_(1)
    assert shared.tolist() == [0, 1]


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def test_a_large_freed_tensor_goes_back_to_the_system():
    getattr(torch, "release_cached_memory", lambda: None)()
    before = resident_mib()
    large = torch.ones(100 * 2**20)
    assert resident_mib() > before + 350
    del large
    assert resident_mib() < before + 200

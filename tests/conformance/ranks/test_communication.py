"""Collectives beyond the common cases, and the debug setting."""

import pytest
import torch
import torch.distributed as dist
from dtensor_support import P, R, S0, S1, close, grid, mesh, rank, spread  # noqa: F401
from torch.distributed.tensor.debug import visualize_sharding

DTYPES = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.fixture
def debug(world):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    yield
    dist.set_debug_level(dist.DebugLevel.OFF)


@pytest.mark.ranks(3)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("length", [0, 5, 300_001])
def test_all_reduce_takes_every_dtype_length_and_stride(rank, dtype, length):
    base = (torch.arange(2 * length) % 7).to(dtype)
    mine = (base * (rank + 1))[::2]
    dist.all_reduce(mine)
    assert torch.equal(mine, base[::2] * 6)


@pytest.mark.ranks(2)
def test_a_message_above_two_gibibytes(rank):
    message = torch.empty(2**31 + 8, dtype=torch.uint8)
    marks = [0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, 2**31 + 7]
    if rank == 0:
        for value, position in enumerate(marks, 1):
            message[position] = value
    dist.broadcast(message, 0)
    found = [message[position].item() for position in marks]
    del message
    torch.release_cached_memory()
    assert found == [1, 2, 3, 4, 5, 6]


@pytest.mark.ranks(3)
def test_objects_are_gathered_scattered_and_sent(rank):
    gathered, dealt, got = [None] * 3, [None], [None, None]
    dist.gather_object({"r": rank}, gathered if rank == 1 else None, dst=1)
    dist.scatter_object_list(dealt, ["a", "bb", "ccc"] if rank == 2 else None, src=2)
    if rank == 0:
        dist.send_object_list(["x", (1, 2)], dst=2)
    if rank == 2:
        assert dist.recv_object_list(got) == 0 and got == ["x", (1, 2)]
    assert dealt == ["abc"[rank] * (rank + 1)]
    assert rank != 1 or gathered == [{"r": r} for r in range(3)]


@pytest.mark.ranks(2)
def test_debug_mode_reports_collectives_that_differ(rank, debug):
    with pytest.raises(RuntimeError, match=r"rank 0 calls all_reduce.*\[2, 3\].*rank 1 calls all_reduce.*\[3, 2\]"):
        dist.all_reduce(torch.ones((2, 3) if rank == 0 else (3, 2)))
    with pytest.raises(RuntimeError, match="rank 0 calls barrier.*rank 1 calls broadcast"):
        dist.barrier() if rank == 0 else dist.broadcast(torch.ones(1), 0)


@pytest.mark.ranks(2)
def test_debug_mode_finds_a_gradient_that_is_not_replicated(mesh, rank, debug):
    weight = spread(torch.ones(3), mesh, R).requires_grad_()
    with pytest.raises(RuntimeError, match=r"to_local\(\) at .*test_communication.py:\d+.*Partial"):
        (weight.to_local() * (rank + 1)).sum().backward()
    (weight.to_local(grad_placements=[P]) * (rank + 1)).sum().backward()
    close(weight.grad.full_tensor(), torch.full((3,), 3.0))


@pytest.mark.ranks(4)
def test_the_picture_of_a_sharding_is_printed_once(grid, rank, capsys):
    visualize_sharding(spread(torch.ones(4, 6), grid, [S0, S1]))
    picture = capsys.readouterr().out
    assert all(str(each) in picture for each in range(4)) if rank == 0 else not picture


@pytest.mark.ranks(2)
@pytest.mark.parametrize("count", [1, 100_000])
def test_a_receive_from_any_rank_takes_only_its_own_tag(world, count):
    tags = [0, 2**31 - 1, 2**40, -1]
    if world[0] == 0:
        for work in [dist.isend(torch.full((count,), tag), 1, tag=tag) for tag in tags]:
            work.wait()
        return
    box = torch.empty(count, dtype=torch.int64)
    assert [(dist.recv(box, tag=tag), box[-1].item()) for tag in reversed(tags)] == [(0, tag) for tag in reversed(tags)]


@pytest.mark.ranks(2)
def test_different_collectives_of_one_size_are_refused(world):
    group, value = dist.new_group(), torch.ones(2)
    with pytest.raises(RuntimeError, match="another call"):
        if world[0]:
            dist.all_reduce(value, group=group)
        else:
            dist.all_gather([torch.empty(2), torch.empty(2)], value, group=group)


@pytest.mark.ranks(3)
@pytest.mark.parametrize("length", [2, 50_000])
def test_outputs_may_overlap_inputs(rank, length):
    def rows(*values):
        return torch.tensor(values, dtype=torch.float32).repeat_interleave(length)

    whole = rows(rank, -1, -1)
    dist.all_gather_into_tensor(whole, whole[:length])
    assert torch.equal(whole, rows(0, 1, 2))
    whole = rows(0, 1, 2) + 10 * rank
    dist.all_to_all_single(whole, whole)
    assert torch.equal(whole, rows(0, 10, 20) + rank)
    ramp = torch.arange(3.0 * length)
    whole = ramp.clone()
    dist.reduce_scatter_tensor(whole[1 : length + 1], whole)
    assert torch.equal(whole[1 : length + 1], 3 * ramp.view(3, -1)[rank])

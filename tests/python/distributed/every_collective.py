"""Checks every collective on any number of ranks. Each rank works out the answers from all ranks' inputs."""

import functools

import pytest
import torch
import torch.distributed as dist

Op = dist.ReduceOp
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
COMBINE = {Op.SUM: torch.add, Op.PRODUCT: torch.mul, Op.MIN: torch.minimum, Op.MAX: torch.maximum}
BITWISE = {Op.BAND: torch.bitwise_and, Op.BOR: torch.bitwise_or, Op.BXOR: torch.bitwise_xor}

dist.init_process_group("mpi")
rank, size = dist.get_rank(), dist.get_world_size()


def values(owner, length, dtype=torch.float32):
    """Small whole numbers, so that sums are exact in float32."""
    return ((torch.arange(length) * 7 + owner * 13) % 101).to(dtype)


def total(length, dtype, combine=torch.add, of=values):
    wide = torch.float32 if dtype in FLOATS[2:] else dtype
    return functools.reduce(combine, (of(owner, length, dtype).to(wide) for owner in range(size))).to(dtype)


def signs(owner, length, dtype):
    return (values(owner, length, torch.int64) % 2 * 2 - 1).to(dtype)


def check_reductions():
    # In place, in the background and with operations of our own is where MPI's non-blocking calls have gone wrong.
    for length in 0, 3, 40_001:
        cases = [(dtype, op) for dtype in FLOATS + INTEGERS for op in COMBINE] + [(torch.int16, op) for op in BITWISE]
        cases += [(torch.complex64, Op.SUM), (torch.bool, Op.MAX)]
        started = []
        for dtype, op in cases if length == 3 or size < 8 else cases[::5]:
            of = signs if op == Op.PRODUCT else values
            mine = of(rank, length, dtype)
            started.append((dist.all_reduce(mine, op, async_op=True), mine, (COMBINE | BITWISE)[op], of))
        for work, mine, combine, of in started:
            work.wait()
            assert torch.equal(mine, total(length, mine.dtype, combine, of)), (length, mine.dtype, combine)


def check_averages_do_not_overflow():
    for length in 2, 40_001:
        for dtype, large in (torch.float16, 60_000), (torch.float32, 1), (torch.int64, 7), (torch.int16, -30_000):
            mine, part = torch.full((size * length,), large, dtype=dtype), torch.empty(length, dtype=dtype)
            dist.reduce_scatter_tensor(part, mine, Op.AVG)
            dist.reduce(part, size - 1, Op.AVG)
            dist.all_reduce(mine[:length], Op.AVG)
            assert mine.eq(large).all() and part.eq(large).all()


def check_bits_are_shared_and_repeat():
    for length in 5, 2_000, 100_003:
        mine = torch.randn(length, generator=torch.Generator().manual_seed(rank))
        first, second = mine.clone(), mine.clone()
        dist.all_reduce(first)
        dist.all_reduce(second)
        theirs = first.clone()
        dist.broadcast(theirs, size - 1)
        assert torch.equal(first, second) and torch.equal(first, theirs)


def check_pieces(length_of, dtype):
    """`length_of(sender, receiver)` is the length of a piece. The pieces that are filled are not contiguous."""

    def blank(length):
        return torch.empty(2 * length, dtype=dtype)[::2]

    def same(found, expected):
        assert len(found) == len(expected) and all(map(torch.equal, found, expected))

    root, everyone = size // 2, range(size)
    pieces = [values(each, length_of(each, 0), dtype) for each in everyone]
    gathered = [blank(len(each)) for each in pieces]
    dist.all_gather(gathered, pieces[rank])
    same(gathered, pieces)
    gathered = [blank(len(each)) for each in pieces]
    dist.gather(pieces[rank], gathered if rank == root else None, root)
    if rank == root:
        same(gathered, pieces)
    own = blank(len(pieces[rank]))
    dist.scatter(own, pieces if rank == root else None, root)
    same([own], [pieces[rank]])
    dist.reduce_scatter(own, [values(rank, len(each), dtype) for each in pieces])
    same([own], [total(len(own), dtype)])
    received = [blank(length_of(each, rank)) for each in everyone]
    dist.all_to_all(received, [values(rank + 3 * each, length_of(rank, each), dtype) for each in everyone])
    same(received, [values(each + 3 * rank, length_of(each, rank), dtype) for each in everyone])
    summed = values(rank, length_of(1, 0), dtype)
    dist.reduce(summed, root)
    same([summed], [total(len(summed), dtype) if rank == root else values(rank, len(summed), dtype)])


def check_tensors_that_share_memory():
    whole = torch.zeros(size, 5_000)
    whole[rank] = rank
    dist.all_gather_into_tensor(whole, whole[rank])
    assert torch.equal(whole[:, -1], torch.arange(size).float())
    dist.reduce_scatter_tensor(whole[rank], whole)
    assert whole[rank].eq(size * rank).all()


def check_more_than_one_window():
    length = (32 << 20) // 8 // size + 1_001
    whole = torch.arange(size * length) + rank
    dist.all_reduce(whole)
    assert torch.equal(whole, torch.arange(size * length) * size + sum(range(size)))
    check_pieces(lambda sender, _: length + sender, torch.int64)


def check_objects():
    found, root = [None] * size, size - 1
    dist.all_gather_object(found, "x" * rank)
    assert found == ["x" * each for each in range(size)]
    dist.gather_object(-rank, found if rank == root else None, root)
    assert rank != root or found == [-each for each in range(size)]
    box = [rank]
    dist.broadcast_object_list(box, root)
    assert box == [root]
    dist.scatter_object_list(box, ["y" * each for each in range(size)] if rank == root else None, root)
    assert box == ["y" * rank]


def check_groups_in_different_orders():
    groups = [dist.new_group(), dist.new_group()]
    sums = [torch.tensor(1.0), torch.tensor(2.0)]
    works = [dist.all_reduce(sums[i], group=groups[i], async_op=True) for i in ((0, 1) if rank % 2 else (1, 0))]
    for work in works:
        work.wait()
    assert sums == [size, 2 * size]


def check_different_calls_raise_on_all_ranks():
    group, is_odd = dist.new_group(), rank == size - 1
    with pytest.raises(RuntimeError, match="is in another call than"):
        dist.broadcast(torch.ones(2), 0, group) if is_odd else dist.all_reduce(torch.ones(2), group=group)
    with pytest.raises(RuntimeError, match=r"has (8|12) bytes where"):
        dist.all_reduce(torch.ones(2 + is_odd), group=group)
    with pytest.raises(RuntimeError, match="shapes or dtypes differ"):
        dist.gather(torch.ones(2 + is_odd), [torch.ones(2)] * size if rank == 0 else None, 0, group)
    count = torch.ones(1)
    dist.all_reduce(count, group=group)
    assert count == size


check_reductions()
check_averages_do_not_overflow()
check_bits_are_shared_and_repeat()
for dtype in torch.float32, torch.bfloat16:
    check_pieces(lambda *_: 3, dtype)
    check_pieces(lambda sender, receiver: (sender + 2 * receiver) % 3 * 1_500, dtype)
check_tensors_that_share_memory()
if size < 8:
    check_more_than_one_window()
check_objects()
check_groups_in_different_orders()
check_different_calls_raise_on_all_ranks()
dist.barrier()
if rank == 0:
    print("all are right")

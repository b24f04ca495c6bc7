"""Batches of sequences of different lengths: padded, or packed step by step."""

from collections.abc import Iterable, Sequence

from ... import _pickled_names
from ..._C import ops as _ops
from ..._dtypes import int64
from ..._functions.creation import as_tensor
from ..._tensor import Tensor
from .._packed_sequence import PackedSequence


def _occupied(batch_sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The step and the sequence of each packed row."""
    places = (_ops.arange(int(batch_sizes[0])) < batch_sizes.unsqueeze(1)).nonzero()
    return places[:, 0], places[:, 1]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs [time, batch, ...]. With `enforce_sorted`, the lengths must not grow."""
    steps = input.transpose(0, 1) if batch_first else input
    given = as_tensor(lengths, dtype=int64)
    if given.shape != (steps.shape[1],) or not len(given) or given.min() <= 0 or given.max() > len(steps):
        raise RuntimeError(
            f"pack_padded_sequence: expected {steps.shape[1]} lengths from 1 to {len(steps)}, got {given.tolist()}"
        )
    ranked, order = given.sort(descending=True)
    if enforce_sorted and not ranked.equal(given):
        raise RuntimeError(
            "pack_padded_sequence: `lengths` must be sorted in decreasing order, unless enforce_sorted=False"
        )
    batch_sizes = (_ops.arange(int(ranked[0])).unsqueeze(1) < ranked).sum(1)
    step, rank = _occupied(batch_sizes)
    return PackedSequence(steps[step, order[rank]], batch_sizes, None if enforce_sorted else order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch in its first order, and the lengths."""
    data, batch_sizes, order, _ = sequence
    if total_length is not None and total_length < len(batch_sizes):
        raise ValueError(f"pad_packed_sequence: total_length is {total_length}, but a sequence has {len(batch_sizes)}")
    step, rank = _occupied(batch_sizes)
    owner, batch = rank if order is None else order[rank], int(batch_sizes[0])
    sizes, places = [total_length or len(batch_sizes), batch], [step, owner]
    if batch_first:
        sizes.reverse()
        places.reverse()
    padded = data.new_full((*sizes, *data.shape[1:]), padding_value).index_put(places, data)
    return padded, owner.new_zeros(batch).index_add(0, owner, _ops.ones_like(owner))


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences of [length, ...], padded to the longest."""
    listed = list(sequences)
    if not listed or padding_side not in ("left", "right"):
        raise RuntimeError(
            f"pad_sequence: expected sequences and 'left' or 'right', got {len(listed)} and {padding_side!r}"
        )
    longest = max(map(len, listed))

    def padded(sequence: Tensor) -> Tensor:
        gap = longest - len(sequence)
        widths = [0, 0] * (sequence.dim() - 1) + ([gap, 0] if padding_side == "left" else [0, gap])
        return _ops.constant_pad_nd(sequence.to(listed[0].dtype), widths, padding_value)

    return _ops.stack([padded(sequence) for sequence in listed], 0 if batch_first else 1)


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The sequences of a padded batch, each cut to its length."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[: int(length)] for row, length in zip(rows, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """A `PackedSequence` of tensors of different lengths."""
    return pack_padded_sequence(pad_sequence(sequences), [len(each) for each in sequences], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The separate tensors of a `PackedSequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, batch_first=True), batch_first=True)


_pickled_names.publish(__name__, PackedSequence)

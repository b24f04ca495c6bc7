"""Orders in which to visit a dataset."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from ... import _C, _dtypes
from ..._functions.creation import as_tensor
from ...random import Generator, _is_pytorchs

_T_co = TypeVar("_T_co", covariant=True)


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer value, but got {name}={value!r}")


def _permutation(count: int, generator: Generator | None) -> list[int]:
    return _C.ops.randperm(count, generator=generator, device="cpu").tolist()


def _draw_seed(generator: Generator | None) -> int:
    if _is_pytorchs(generator):
        return int(_C.ops.empty((), dtype=_dtypes.int64, device="cpu").random_(generator=generator))
    return int(_C.ops.randint(2**62, (), generator=generator, device="cpu"))


class Sampler(Generic[_T_co]):
    """A subclass defines `__iter__`, which gives indices, and usually `__len__`."""

    def __init__(self, data_source: Any = None) -> None:
        pass

    def __iter__(self) -> Iterator[_T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, from 0 upwards."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Without `replacement`, no index comes again before all have come."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement should be a boolean value, but got replacement={replacement!r}")
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if _is_pytorchs(self.generator):
            return itertools.chain.from_iterable(self._rounds())
        # The count ends the epoch, so that the generator is not resumed for that, where an interrupt could break it.
        return itertools.islice(itertools.chain.from_iterable(self._rounds()), min(self.num_samples, sys.maxsize))

    def _rounds(self) -> Iterator[list[int]]:
        """Programs ask for an endless stream with a huge `num_samples`, so the indices are drawn as they are needed."""
        size, left = len(self.data_source), self.num_samples
        if size == 0 and left > 0:
            raise ValueError(f"RandomSampler: cannot draw {left} samples from an empty dataset")
        generator, is_pytorchs = self.generator, _is_pytorchs(self.generator)
        if is_pytorchs and generator is None:
            generator = Generator().manual_seed(_draw_seed(None))
        while left > 0:
            if self.replacement:
                count = min(left, 32 if is_pytorchs else 4096)
                indices = _C.ops.randint(size, (count,), generator=generator, device="cpu").tolist()
            else:
                indices = _permutation(size, generator)[:left]
            left -= len(indices)
            yield indices
        if is_pytorchs and not self.replacement and size and self.num_samples % size == 0:
            _permutation(size, generator)  # PyTorch draws one that it does not use, which changes the next epoch.

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order on each pass."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return map(self.indices.__getitem__, _permutation(len(self.indices), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws each index with a probability in proportion to its weight."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        _check_count("num_samples", num_samples)
        self.weights = as_tensor(weights, _dtypes.float64)
        if self.weights.dim() != 1:
            raise ValueError(f"weights should be a 1d sequence, but have the shape {tuple(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        return iter(self.weights.multinomial(self.num_samples, self.replacement, generator=self.generator).tolist())

    def __len__(self) -> int:
        return self.num_samples


def _in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Groups items into lists. It is not a generator, because an interrupt would end that with a batch half taken."""
    stream = itertools.chain(items)
    if drop_last:
        return map(list, zip(*[stream] * size, strict=False))
    return itertools.takewhile(bool, map(list, map(itertools.islice, itertools.repeat(stream), itertools.repeat(size))))


def _batch_count(items: int, size: int, drop_last: bool) -> int:
    return items // size if drop_last else -(-items // size)


class BatchSampler(Sampler[list[int]]):
    """The indices of another sampler, in lists."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last should be a boolean value, but got drop_last={drop_last!r}")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        # As in PyTorch, a sampler starts at the first batch, which fixes when it draws its random numbers. An interrupt
        # during that start ends the epoch, so the sequential sampler, which draws none, is started here instead.
        indices = iter(self.sampler) if type(self.sampler) is SequentialSampler else self.sampler
        return _in_batches(indices, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _batch_count(len(self.sampler), self.batch_size, self.drop_last)

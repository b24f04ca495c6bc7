"""The loader, which makes batches of a dataset."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

from ...random import Generator, _is_pytorchs
from ._utils.collate import default_collate, default_convert
from ._utils.pool import Pool
from ._utils.source import LocalBatches
from ._utils.worker import Recipe, get_worker_info
from .dataset import Dataset, IterableDataset
from .sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler, _batch_count, _draw_seed

__all__ = ["DataLoader", "Dataset", "Sampler", "default_collate", "default_convert", "get_worker_info"]

_T_co = TypeVar("_T_co", covariant=True)
_collate_fn_t = Callable[[list[Any]], Any]
_worker_init_fn_t = Callable[[int], None]


def _refuse(condition: Any, message: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {message}")


class DataLoader(Generic[_T_co]):
    """Each iteration over it is one epoch.

    batch_size: None gives single samples.
    num_workers: processes that make batches ahead of time, `prefetch_factor` each. Each has a random seed of its own.
    persistent_workers: they serve all epochs, instead of starting anew for each.
    in_order: if False, a batch that is ready may overtake one that is not.
    """

    def __init__(
        self: "DataLoader[Any]",  # A type checker infers the loader's type parameter from this annotation.
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        streams, ordered = isinstance(dataset, IterableDataset), shuffle or sampler is not None
        _refuse(num_workers < 0 or timeout < 0, f"num_workers={num_workers} and timeout={timeout} cannot be negative")
        _refuse(prefetch_factor is not None and prefetch_factor < 1, "prefetch_factor must be at least 1")
        _refuse(
            num_workers == 0 and (prefetch_factor or persistent_workers or multiprocessing_context),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0",
        )
        _refuse(streams and (ordered or batch_sampler is not None), "an IterableDataset takes no shuffle or sampler")
        _refuse(shuffle and sampler is not None, "sampler is mutually exclusive with shuffle")
        _refuse(
            batch_sampler is not None and (batch_size != 1 or ordered or drop_last),
            "batch_sampler is mutually exclusive with batch_size, shuffle, sampler and drop_last",
        )
        _refuse(batch_size is None and drop_last, "drop_last needs a batch_size")

        self.batch_size = batch_size if batch_sampler is None else None
        if sampler is None and streams:
            sampler = itertools.repeat(None)
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if self.batch_size is not None:
            batch_sampler = BatchSampler(sampler, self.batch_size, drop_last)
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        self.dataset, self.sampler, self.batch_sampler, self.drop_last = dataset, sampler, batch_sampler, drop_last
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.multiprocessing_context, self.generator = multiprocessing_context, generator
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.persistent_workers, self.in_order = persistent_workers, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._pool: Pool | None = None

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            return _batch_count(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]
        return len(self._index_sampler)

    def __iter__(self) -> Iterator[Any]:
        recipe = Recipe(self.dataset, self.collate_fn, self.batch_sampler is not None, self.batch_size, self.drop_last)
        # Drawn in any case, so that the order of samples does not depend on the number of workers.
        # PyTorch, though, draws none for workers that persist.
        seed = 0 if self._pool and _is_pytorchs(self.generator) else _draw_seed(self.generator)
        if self.num_workers == 0:
            items, make = (recipe.stream(), recipe.collate) if recipe.streams else (self._index_sampler, recipe.fetch)
            return _SingleProcessDataLoaderIter(self, LocalBatches(items, make))
        pool = self._pool or Pool(self, recipe, seed)
        self._pool = pool if self.persistent_workers else None
        pool.restart(iter(self._index_sampler))
        return _MultiProcessingDataLoaderIter(self, pool)


class _BaseDataLoaderIter:
    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        # After a call of the built-in `next`, an interrupt could still take the batch away.
        return self._batches.__next__()

    def __len__(self) -> int:
        return len(self._loader)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    pass


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __del__(self) -> None:
        """Libraries call this to end the workers. They end when the last reference to their pool is dropped."""
        self._batches = iter(())

"""Datasets, samplers, and the loader that makes batches of them.

A `Dataset` gives samples, a `Sampler` gives the order in which to take them, and a `DataLoader` collates them into
batches, in this process or in workers. It needs NumPy and `multiprocessing`, which are slow to import, so the package
is loaded only when a program names it.
"""

# mypy: implicit-reexport

from ... import _pickled_names
from ..._compat import missing as _missing
from ._utils.collate import default_collate, default_convert
from ._utils.worker import get_worker_info
from .dataloader import DataLoader
from .dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from .distributed import DistributedSampler
from .sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler, SubsetRandomSampler, WeightedRandomSampler

_missing.cover_loaded_modules()


_pickled_names.publish_exports(__name__)

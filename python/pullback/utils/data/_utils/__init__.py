"""The parts of the data loader.

`collate` joins samples into a batch. `worker` makes batches, `pool` manages the worker processes from the loader's
side, and `transport` carries batches between the two. `source` takes indices from a sampler so that Ctrl-C loses none.
The parts may import datasets and samplers, but not the loader.
"""

"""Marks for NVIDIA's profiler, which nothing reads here."""

from .._compat import accelerator as _accelerator

mark = range_push = range_pop = _accelerator.do_nothing
range = _accelerator.unchanged

"""Facts about the processor."""

import functools
from pathlib import Path


@functools.cache
def get_cpu_capability() -> str:
    flags = Path("/proc/cpuinfo").read_text().split()
    return "AVX512" if "avx512bw" in flags else "AVX2" if "avx2" in flags else "DEFAULT"

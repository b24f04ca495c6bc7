"""How the library was built, in the words that programs print."""

from . import _C


def show() -> str:
    """One line. `pullback info` prints more."""
    return f"Pullback {_C.__version__}, for CPUs: USE_CUDA=OFF, USE_MKL=OFF\n"


def parallel_info() -> str:
    """The number of threads."""
    return f"Pullback uses {_C.get_num_threads()} threads\n"

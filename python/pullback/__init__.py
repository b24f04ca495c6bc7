"""Pullback: a training stack for CPUs, with PyTorch's API.

C++ does the work, in the extension `_C`, and this package gives it PyTorch's spelling. Each public module has the name
of its counterpart in `torch`, and so do `_dynamo`, `_functorch`, `_higher_order_ops`, `_inductor`, `_ops`,
`_tensor_str` and `_utils`, which other libraries import. The rest is private:

- `_tensor` has the class `Tensor`, and `_dtypes` the dtypes, devices and sizes.
- `_functions` has the top-level functions that are written in Python. The others are ops of the extension.
- `_compat` has what exists only so that PyTorch's scripts run: stand-ins, older spellings and the `torch` alias.
- `_parameters` and `_compiled` have what `nn` shares with `optim`, `func`, `distributed` and `compiler`.
- `_pickled_names` keeps stored pickles readable when code moves.
- `_cli` is the `pullback` command.

This file gathers the top-level names, and no module takes a name from it. Imports within the package form no cycle,
which `tools/check_imports.py` checks. Subpackages that few programs need are imported when they are first named.
"""

# mypy: implicit-reexport

import importlib as _importlib
import math as _math
import sys as _sys
import typing as _typing

# The Tensor class has to exist before the subpackages that use it.
from ._tensor import Tensor  # isort: skip

from . import (
    _C,
    _dtypes,
    _dynamo,
    _functorch,
    _inductor,
    _pickled_names,
    _utils,
    amp,
    autograd,
    compiler,
    export,
    func,
    linalg,
    nn,
    optim,
    overrides,
    random,
    sparse,
    storage,
    testing,
    utils,
)
from . import _ops as ops
from ._C import (
    OutOfMemoryError,
    SymInt,
    __version__,
    can_cast,
    get_default_device,
    get_default_dtype,
    get_num_threads,
    is_anomaly_check_nan_enabled,
    is_anomaly_enabled,
    is_grad_enabled,
    is_inference_mode_enabled,
    promote_types,
    release_cached_memory,
    set_anomaly_enabled,
    set_default_dtype,
    set_num_threads,
)
from ._compat import foreach as _foreach
from ._compat import layer_functions as _layer_functions
from ._compat import legacy_types as _legacy_types
from ._compat import missing as _missing
from ._compat import op_aliases as _op_aliases
from ._compat.checks import (
    _assert,
    _assert_async,
    _check,
    _check_index,
    _check_is_size,
    _check_tensor_all,
    _check_tensor_all_with,
    _check_type,
    _check_value,
    _check_with,
    get_device_module,
    is_storage,
)
from ._compat.legacy_types import set_default_tensor_type, typename
from ._compat.settings import (
    are_deterministic_algorithms_enabled,
    get_deterministic_debug_mode,
    get_float32_matmul_precision,
    get_num_interop_threads,
    is_deterministic_algorithms_warn_only_enabled,
    set_deterministic_debug_mode,
    set_float32_matmul_precision,
    set_flush_denormal,
    set_num_interop_threads,
    use_deterministic_algorithms,
)
from ._dtypes import (
    Size,
    bfloat16,
    bool,
    channels_last,
    channels_last_3d,
    complex64,
    complex128,
    contiguous_format,
    device,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    jagged,
    layout,
    memory_format,
    preserve_format,
    set_default_device,
    sparse_bsc,
    sparse_bsr,
    sparse_coo,
    sparse_csc,
    sparse_csr,
    strided,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._functions.creation import as_tensor, from_numpy, is_tensor, sparse_coo_tensor, sparse_csr_tensor, tensor, where
from ._functions.interchange import asarray, from_dlpack, from_file, frombuffer, to_dlpack
from ._functions.lowrank import lobpcg, pca_lowrank, svd_lowrank
from ._higher_order_ops.control_flow import cond, while_loop
from ._tensor.printing import set_printoptions
from .amp import (
    GradScaler,
    autocast,
    get_autocast_cpu_dtype,
    get_autocast_dtype,
    get_autocast_gpu_dtype,
    is_autocast_cpu_enabled,
    is_autocast_enabled,
)
from .autograd import enable_grad, inference_mode, no_grad, set_grad_enabled
from .compiler import compile, explain
from .func import vmap
from .random import Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from .storage import TypedStorage, UntypedStorage
from .utils import checkpoint as _checkpoint

if _typing.TYPE_CHECKING:
    from . import backends, cuda, distributed, distributions, multiprocessing, profiler, quasirandom, special
    from ._functions.op_wrappers import *  # noqa: F403
    from ._op_stubs import *  # noqa: F403
    from .serialization import load, save

short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128
real, imag = _C.ops._real, _C.ops._imag
e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
spmm = dsmm = sparse.mm
StorageBase = UntypedStorage

_INTERNALS = (
    *("_convert_indices_from_coo_to_csr", "_convert_indices_from_csr_to_coo", "_sample_dirichlet", "_shape_as_tensor"),
    *("_softmax_backward_data", "binomial", "sym_float", "sym_int", "sym_ite", "sym_max", "sym_min", "sym_not"),
    "sym_sum",
)


def __getattr__(name: str) -> _typing.Any:
    """`save`, `load` and rare functions are imported when first named. `_missing` does the same for subpackages."""
    if name in ("load", "save"):
        return getattr(_importlib.import_module(".serialization", __name__), name)
    if name in _INTERNALS:
        return getattr(_importlib.import_module("._compat.internals", __name__), name)
    if name == "__config__":
        return _importlib.import_module(".__config__", __name__)
    if name == "torch":
        return _importlib.import_module(__name__)
    if name.startswith("_foreach_"):
        return _foreach.function_named(name)
    raise AttributeError(name)


globals().update({kind.__name__: kind for kind in _legacy_types.TYPES.values()})
globals().update({kind.__name__: kind for kind in storage._TYPED.values()})
globals().update(_dtypes.UNSUPPORTED)
globals().update(_layer_functions.FUNCTIONS)
_missing.cover_loaded_modules()
_op_aliases.add_methods()
globals().update({name: op for name, op in _op_aliases.functions().items() if name not in globals()})
_pickled_names.publish_exports(__name__)
_sys.meta_path.append(_pickled_names.MovedModuleImporter())

"""Names that libraries import, subclass or test against, and that Pullback does not support.

Each is a class that has no instances, and raises when it is called. A name that the package defines hides its entry.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from .. import _C

WHERE = f"this is Pullback {_C.__version__}, and docs/coverage.md in its repository lists what it covers"

# The unsupported names of each module, by its path below `torch`.
NAMES = {
    "": "Event Future PyTorchFileReader ScriptFunction ScriptModule Stream SymBool SymFloat",
    "_C._distributed_c10d": "Reducer",
    "_C._functorch": "_add_batch_dim _remove_batch_dim",
    "_custom_ops": "",
    "_dynamo.utils": "is_compile_supported",
    "_dynamo._trace_wrapped_higher_order_op": "TransformGetItemToIndex",
    "_functorch.vmap": "Tensor _add_batch_dim _broadcast_to_and_flatten _get_name _maybe_remove_batch_dim tree_flatten "
    "tree_unflatten",
    "_subclasses": "FakeTensor FakeTensorMode",
    "_subclasses.fake_tensor": "FakeTensor FakeTensorMode",
    "ao.quantization": "DeQuantStub QuantStub",
    "cuda": "CUDAGraph Event Stream StreamContext graph stream "
    "BoolTensor ByteTensor DoubleTensor FloatTensor HalfTensor IntTensor LongTensor",
    "distributed._functional_collectives": "all_to_all_single_autograd wait_tensor",
    "distributed.algorithms.ddp_comm_hooks.powerSGD_hook": "PowerSGDState batched_powerSGD_hook powerSGD_hook",
    "distributed.algorithms.ddp_comm_hooks.post_localSGD_hook": "PostLocalSGDState post_localSGD_hook",
    "distributed.fsdp": "CPUOffloadPolicy",
    "distributed.rpc": "RRef init_rpc remote rpc_async rpc_sync",
    "distributed.tensor._utils": "compute_local_shape_and_global_offset",
    "distributed.tensor.placement_types": "_StridedShard",
    "fx": "Graph GraphModule Interpreter Node Proxy Tracer symbolic_trace",
    "fx.graph_module": "_CodeOnlyModule _USER_PRESERVED_ATTRIBUTES_KEY _copy_attr",
    "fx.node": "Node Target",
    "fx.proxy": "Proxy",
    "hub": "list load",
    "nn.attention.flex_attention": "AuxRequest BlockMask _DEFAULT_SPARSE_BLOCK_SIZE and_masks create_block_mask "
    "flex_attention or_masks",
    "nn.parallel.scatter_gather": "gather scatter",
    "nn.utils._named_member_accessor": "swap_tensor",
    "sparse": "DoubleTensor HalfTensor",
    "onnx.symbolic_opset11": "",
    "utils.cpp_extension": "CUDAExtension CppExtension load load_inline",
}

# Functions and decorators that only register something with a feature that Pullback lacks. They do nothing here.
_INERT = {
    "_C": "_log_api_usage_once",
    "fx": "wrap",
    "fx._pytree": "register_pytree_flatten_spec",
    "onnx": "register_custom_op_symbolic",
    "onnx.symbolic_helper": "parse_args",
}

# Functions that ask whether such a feature is available or in use. They return False.
_NEVER = {
    "__future__": "get_overwrite_module_params_on_conversion get_swap_module_params_on_conversion",
    "distributed.rpc": "is_available",
    "mtia": "is_available",
    "profiler": "kineto_available",
}

# Functions that ask for an object of such a feature. They return None.
_NOTHING = {"_C": "_get_tracing_state", "_guards": "active_fake_mode", "_utils": "_get_available_device_type"}

# PyTorch's other paths for modules that the package has.
_MODULE_ALIASES = {
    "amp.autocast_mode": ".amp",
    "cuda.amp.autocast_mode": ".cuda.amp",
    "cuda.amp.grad_scaler": ".cuda.amp",
    "distributed._composable.fsdp": ".distributed.fsdp",
    "distributed._tensor.device_mesh": ".distributed.device_mesh",
    "distributed._tensor.experimental": ".distributed.tensor.experimental",
    "distributed._tensor.placement_types": ".distributed.tensor.placement_types",
    "distributed.distributed_c10d": ".distributed",
    "distributed.fsdp.fully_sharded_data_parallel": ".distributed.fsdp",
    "functional": "",
    "optim.adamw": ".optim.adam",
}

_MODULES = {*NAMES, *_INERT, *_NEVER, *_NOTHING, *_MODULE_ALIASES}

# Dtypes that no tensor can have, with their sizes in bytes.
DTYPES: dict[str, int] = {
    **dict.fromkeys(["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"], 1),
    **dict.fromkeys(["float4_e2m1fn_x2", "qint8", "quint8"], 1),
    **dict.fromkeys(["bits1x8", "bits2x4", "bits4x2", "bits8", "quint2x4", "quint4x2"], 1),
    "bits16": 2,
    "complex32": 4,
    "qint32": 4,
}


class Unsupported(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        listed = next(base for base in reversed(cls.__mro__) if isinstance(base, Unsupported))
        raise NotImplementedError(
            f"torch{listed.__module__.removeprefix('pullback')}.{listed.__name__} is not supported: {WHERE}"
        )

    def __getitem__(cls, parameters: Any) -> "Unsupported":
        """For annotations such as `Future[Tensor]`."""
        return cls


def _inert(*args: Any, **kwargs: Any) -> Any:
    return args[0] if len(args) == 1 and callable(args[0]) else _inert


def _never() -> bool:
    return False


def _nothing() -> None:
    return None


def has_modules_below(full: str) -> bool:
    return any(f"pullback.{module}".startswith(f"{full}.") for module in _MODULES)


def has_module(full: str) -> bool:
    return full.partition(".")[2] in _MODULES or has_modules_below(full)


def stand_in(full: str) -> Any:
    """A module or a class for `pullback.a.b`, or None if it is not listed."""
    parent, _, name = full.rpartition(".")
    if name in NAMES.get(parent.partition(".")[2], "").split():
        return Unsupported(name, (), {"__module__": parent, "__doc__": "Pullback does not support this."})
    for names, function in ((_INERT, _inert), (_NEVER, _never), (_NOTHING, _nothing)):
        if name in names.get(parent.partition(".")[2], "").split():
            return function
    if (real := _MODULE_ALIASES.get(full.partition(".")[2])) is not None:
        return importlib.import_module(f"pullback{real}")
    if not has_module(full):
        return None
    module = ModuleType(full, "Pullback does not support this module.")
    vars(module).update(__path__=[], __spec__=ModuleSpec(full, None, is_package=True))
    return sys.modules.setdefault(full, module)

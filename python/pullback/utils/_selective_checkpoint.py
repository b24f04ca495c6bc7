"""Selective checkpointing: a policy names the ops whose results a checkpoint keeps, so that they run only once."""

import enum
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, Self

from .. import _C, _ops
from .._tensor import Tensor
from ._python_dispatch import TorchDispatchMode
from ._pytree import tree_leaves, tree_map_only


class CheckpointPolicy(enum.Enum):
    """What becomes of an op's results. Nothing overrules a preference, and offloading to the CPU means keeping."""

    MUST_SAVE = 0
    PREFER_SAVE = 1
    MUST_RECOMPUTE = 2
    PREFER_RECOMPUTE = 3
    MUST_CPU_OFFLOAD = 4
    PREFER_CPU_OFFLOAD = 5


class SelectiveCheckpointContext:
    """The first argument of a policy. A policy is asked only in the first run, after the op has given `op_output`."""

    def __init__(self, *, is_recompute: bool, op_output: Any = None) -> None:
        self.is_recompute = is_recompute
        self.op_output = op_output


_RECOMPUTED = (CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE, False)


def _as_policies_know_it(op: _ops.OpOverload, args: tuple[Any, ...]) -> tuple[_ops.OpOverload, tuple[Any, ...]]:
    """Policies name the ops into which PyTorch expands products and attention."""
    if op is _ops.aten.linear:
        input, weight, bias = args[:3]
        operands = input.reshape(input.shape[:-1].numel(), input.size(-1)), weight.t()
        return (_ops.aten.mm, operands) if bias is None else (_ops.aten.addmm, (bias, *operands))
    if op is _ops.aten.matmul:
        return _ops.aten.mm if args[1].dim() == 2 else _ops.aten.bmm, args
    if op.__name__ in ("attention", "extended_attention"):
        return _ops.aten._scaled_dot_product_flash_attention_for_cpu, args[:3]
    return op, args


def _signature(op: _ops.OpOverload, args: tuple[Any, ...]) -> Hashable:
    return op, *((arg.shape, arg.dtype) for arg in tree_leaves(args) if isinstance(arg, Tensor))


def _always_runs(op: _ops.OpOverload, args: tuple[Any, ...]) -> bool:
    """A write or a view has to happen again. So does a clone, which the checkpoint itself makes in one run only."""
    is_clone = op is _ops.aten.to_copy and args[1] is args[0].dtype
    return is_clone or op.__name__.endswith("_") or op.__name__ in _C._aliasing_names


class _Run(TorchDispatchMode):
    """One run of the function. The calls of two runs are paired by their op, their operands' shapes and their order."""

    def __init__(self, kept: dict[Hashable, Any]) -> None:
        self._kept = kept
        self._calls: Counter[Hashable] = Counter()

    def __enter__(self) -> Self:
        self._calls.clear()
        return super().__enter__()

    def _next_call(self, op: _ops.OpOverload, args: tuple[Any, ...]) -> Hashable:
        signature = _signature(op, args)
        self._calls[signature] += 1
        return signature, self._calls[signature]


def _versions(output: Any) -> list[int]:
    return [each._version for each in tree_leaves(output) if isinstance(each, Tensor)]


class _FirstRun(_Run):
    def __init__(self, kept: dict[Hashable, Any], policy: Callable[..., Any]) -> None:
        super().__init__(kept)
        self._policy = policy

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs)
        if not _always_runs(func, args):
            call = self._next_call(func, args)
            op, operands = _as_policies_know_it(func, args)
            context = SelectiveCheckpointContext(is_recompute=False, op_output=output)
            if self._policy(context, op, *operands, **kwargs) not in _RECOMPUTED:
                self._kept[call] = tree_map_only(Tensor, Tensor.detach, output), _versions(output)
        return output


class _SecondRun(_Run):
    def __init__(self, kept: dict[Hashable, Any], allows_writes: bool) -> None:
        super().__init__(kept)
        self._allows_writes = allows_writes

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A result is handed out once, so a further backward pass computes it again.
        if _always_runs(func, args) or (found := self._kept.pop(self._next_call(func, args), None)) is None:
            return func(*args, **kwargs)
        output, versions = found
        if _versions(output) != versions and not self._allows_writes:
            raise RuntimeError(
                f"Tensor cached during selective activation checkpoint has been mutated: it is a result of {func}. "
                "Write to a clone(), or let the policy recompute that op"
            )
        return output


def create_selective_checkpoint_contexts(
    policy_fn_or_list: Callable[..., Any] | list[Any], allow_cache_entry_mutation: bool = False
) -> tuple[TorchDispatchMode, TorchDispatchMode]:
    """What the `context_fn` of `checkpoint` returns to have some results kept.

    The policy is a list of the ops to keep, such as `ops.aten.mm.default`, or a function
    `policy(context, op, *args, **kwargs)` that returns a `CheckpointPolicy`.
    """
    if isinstance(policy_fn_or_list, list):
        ops = policy_fn_or_list
        if strangers := [op for op in ops if not isinstance(op, _ops.OpOverload)]:
            raise ValueError(f"a policy lists ops such as ops.aten.mm.default, got {strangers[0]!r}")

        def policy(context: SelectiveCheckpointContext, op: Any, *args: Any, **kwargs: Any) -> bool:
            return op in ops

    elif callable(policy_fn_or_list):
        policy = policy_fn_or_list
    else:
        raise TypeError(f"a policy is a function or a list of ops, got {type(policy_fn_or_list).__name__}")
    kept: dict[Hashable, Any] = {}
    return _FirstRun(kept, policy), _SecondRun(kept, allow_cache_entry_mutation)

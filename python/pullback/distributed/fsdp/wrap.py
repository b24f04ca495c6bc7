"""Policies that tell `FullyShardedDataParallel` which modules to gather on their own.

With `recurse`, a policy is asked whether to look at the module's children, and otherwise whether to shard the module.
`nonwrapped_numel` counts the elements of its parameters that are not sharded yet.
"""

from collections.abc import Callable, Iterable

from ...nn import Module, ModuleDict, ModuleList, MultiheadAttention

__all__ = ["ModuleWrapPolicy", "lambda_auto_wrap_policy", "size_based_auto_wrap_policy", "transformer_auto_wrap_policy"]

_Classes = Iterable[type[Module]]


def transformer_auto_wrap_policy(
    module: Module, recurse: bool, nonwrapped_numel: int, transformer_layer_cls: _Classes
) -> bool:
    """Shards each instance of these classes."""
    return recurse or isinstance(module, tuple(transformer_layer_cls))


def lambda_auto_wrap_policy(
    module: Module, recurse: bool, nonwrapped_numel: int, lambda_fn: Callable[[Module], bool]
) -> bool:
    """Shards each module that the function accepts."""
    return recurse or lambda_fn(module)


def size_based_auto_wrap_policy(
    module: Module,
    recurse: bool,
    nonwrapped_numel: int,
    min_num_params: int = 100_000_000,
    force_leaf_modules: _Classes | None = None,
    exclude_wrap_modules: _Classes | None = None,
) -> bool:
    """Shards each module that is large enough. By default it leaves attention whole, and skips lists and dicts."""
    given, default = (
        (force_leaf_modules, [MultiheadAttention]) if recurse else (exclude_wrap_modules, [ModuleList, ModuleDict])
    )
    return nonwrapped_numel >= min_num_params and not isinstance(module, tuple(default if given is None else given))


class ModuleWrapPolicy:
    """Shards each instance of these classes."""

    def __init__(self, module_classes: _Classes) -> None:
        self._classes = tuple(module_classes)

    def __call__(self, module: Module, recurse: bool, nonwrapped_numel: int = 0) -> bool:
        return transformer_auto_wrap_policy(module, recurse, nonwrapped_numel, self._classes)


def _or_policy(module: Module, recurse: bool, nonwrapped_numel: int, policies: Iterable[Callable[..., bool]]) -> bool:
    return any(policy(module=module, recurse=recurse, nonwrapped_numel=nonwrapped_numel) for policy in policies)

"""Counting the floating-point operations of matrix products, convolutions, attention and recurrent layers."""

import collections
import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

from .._tensor import Tensor
from ..nn.modules.module import Module, register_module_forward_hook, register_module_forward_pre_hook
from ._python_dispatch import TorchDispatchMode

__all__ = ["FlopCounterMode"]


def _attention(query: Any, key: Any, value: Any) -> tuple[int, int]:
    """The multiplications that make the scores, and those that apply them."""
    scores = math.prod(query[:-1]) * key[-2]
    return scores * query[-1], scores * value[-1]


def _multiplications(name: str, shapes: list[Any], result: Any) -> int:
    match name.removeprefix("biased_"), shapes:
        case "linear" | "matmul", [left, *_]:
            return int(math.prod(result) * left[-1])
        case "convolution", [_, weight, *_]:
            return int(math.prod(result) * math.prod(weight[1:]))
        case "convolution_input", [grad, weight, *_]:
            return int(math.prod(grad) * math.prod(weight[1:]))
        case "convolution_weight", [grad, *_]:
            return int(math.prod(grad) * math.prod(result[1:]))
        case "attention", _:
            return sum(_attention(*shapes[:3]))
        case "attention_backward", _:
            scoring, mixing = _attention(*shapes[:3])
            return 3 * scoring + 2 * mixing
        case _, [gates, hidden, *_] if "_sweep" in name:
            return int(math.prod(gates) * hidden[-1] * (2 if name.endswith("_backward") else 1))
    return 0


def _shapes(value: Any) -> Any:
    return value.shape if isinstance(value, Tensor) else value


class FlopCounterMode(TorchDispatchMode):
    """Within `with`, counts two operations for each multiplication and addition, and prints a table at the end.

    A module is credited with its forward pass. Backward passes count only under "Global". `custom_mapping` gives an
    op a function of its arguments, with shapes for tensors, and of `out_shape`.
    """

    def __init__(
        self,
        mods: Any = None,
        depth: int = 2,
        display: bool = True,
        custom_mapping: Mapping[Any, Callable[..., int]] | None = None,
    ) -> None:
        self.depth, self.display = depth, display
        self._custom = custom_mapping or {}
        self._counts: dict[str, collections.Counter[Any]] = collections.defaultdict(collections.Counter)
        self._names: dict[Module, str] = {}
        self._running = ["Global"]
        self._hooks = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._counts.clear()
        self._hooks.enter_context(register_module_forward_pre_hook(self._enter_module))
        self._hooks.enter_context(register_module_forward_hook(self._leave_module, always_call=True))
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._hooks.close()
        self._names.clear()
        if self.display:
            print(self.get_table())

    def _enter_module(self, module: Module, args: object) -> None:
        if module not in self._names:
            self._names.update({each: name for name, each in module.named_modules(prefix=type(module).__name__)})
        self._running.append(self._names[module])

    def _leave_module(self, module: Module, args: object, result: object) -> None:
        self._running.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        shapes = list(map(_shapes, args))
        if func in self._custom:
            count = self._custom[func](*shapes, **(kwargs or {}), out_shape=_shapes(result))
        else:
            count = 2 * _multiplications(func.__name__, shapes, _shapes(result))
        if count:
            for name in dict.fromkeys(self._running):
                self._counts[name][func] += count
        return result

    def get_total_flops(self) -> int:
        """The count of the last `with` block."""
        return sum(self._counts.get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """For "Global" and for each module's dotted name, the count of each op."""
        return {name: dict(counts) for name, counts in self._counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """A row for each module whose name has at most `depth` parts."""
        totals = {
            name: counts.total() for name, counts in self._counts.items() if name.count(".") < (depth or self.depth)
        }
        width, whole = max(map(len, ["Module", *totals])), self.get_total_flops()
        rows = (f"{name:<{width}}  {count:>18,}  {count / whole:>8.2%}" for name, count in totals.items())
        return "\n".join([f"{'Module':<{width}}  {'FLOP':>18}  {'% Total':>8}", *rows])

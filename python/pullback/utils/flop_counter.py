"""Counting the floating-point operations of matrix products, convolutions, attention and recurrent layers."""

import collections
import contextlib
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

from .. import _C
from .._dtypes import Size
from .._ops import OpOverload, aten
from .._tensor import Tensor
from ..nn.modules.module import Module, register_module_forward_hook, register_module_forward_pre_hook
from ._python_dispatch import TorchDispatchMode

__all__ = ["FlopCounterMode"]


def _attention(query: Any, key: Any, value: Any) -> tuple[int, int]:
    """The multiplications that make the scores, and those that apply them."""
    scores = math.prod(query[:-1]) * key[-2]
    return scores * query[-1], scores * value[-1]


def _multiplications(name: str, shapes: list[Any], result: Any) -> int:
    match name.removeprefix("biased_").removeprefix("extended_").removeprefix("spelled_"), shapes:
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
        case _, [gates, _, _, weight, *options] if "_sweep" in name:
            projection = options[1] if name.startswith("recurrent") else None
            weights = math.prod(weight) + (math.prod(projection) if projection else 0)
            return int(math.prod(gates[:-1]) * weights * (2 if name.endswith("_backward") else 1))
    return 0


def _as_in_pytorch(name: str, args: list[Any], result: Any) -> tuple[OpOverload, list[Any], Any] | None:
    """The op that PyTorch runs in place of a product or a convolution, with its arguments and result as shapes."""
    match name, args:
        case "linear", [left, _, bias, *_]:
            rows, inner, columns = math.prod(left[:-1]), left[-1], result[-1]
            factors = [Size((rows, inner)), Size((inner, columns))]
            op, operands = (aten.mm, factors) if bias is None else (aten.addmm, [bias, *factors])
            return op, operands, Size((rows, columns))
        case "matmul", [left, right] if len(right) == 2:
            return _as_in_pytorch("linear", [left, right, None], result)
        case "matmul", [left, right]:
            *operands, product = (Size((math.prod(result[:-2]), *shape[-2:])) for shape in (left, right, result))
            return aten.bmm, operands, product
        case "convolution" | "biased_convolution", [x, weight, _, stride, padding, dilation, groups, *rest]:
            settings = [stride, padding, dilation, False, [0] * len(stride), groups]
            return aten.convolution, [x, weight, rest[0] if rest else None, *settings], result
        # Outside a backward pass, this is a transposed convolution.
        case "convolution_input", [x, weight, _, stride, padding, dilation, groups] if _C._current_graph_task_id() < 0:
            axes = zip(result[2:], x[2:], weight[2:], stride, padding, dilation, strict=True)
            extra = [made - (size - 1) * s + 2 * p - d * (kernel - 1) - 1 for made, size, kernel, s, p, d in axes]
            return aten.convolution, [x, weight, None, stride, padding, dilation, True, extra, groups], result
    return None


def _shapes(value: Any) -> Any:
    return value.shape if isinstance(value, Tensor) else value


class FlopCounterMode(TorchDispatchMode):
    """Within `with`, counts two operations for each multiplication and addition, and prints a table at the end.

    A module is credited with its forward pass. Backward passes count only under "Global". `custom_mapping` gives an
    op a function of its arguments, with shapes for tensors, and of `out_shape`. Its keys are `aten.mm`, `addmm`,
    `bmm` and `convolution`, and the ops that a `TorchDispatchMode` sees. Any other warns that it matched nothing.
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
        for key in self._custom:
            if not isinstance(key, OpOverload):
                raise ValueError(f"FlopCounterMode: a key of custom_mapping must be an op of `ops.aten`, got {key!r}")
        self._unmatched = set(self._custom) - {aten.mm, aten.addmm, aten.bmm, aten.convolution}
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
        if self._unmatched and exception[0] is None:
            warnings.warn(
                f"FlopCounterMode: custom_mapping has {sorted(map(repr, self._unmatched))}, which no call matched. A "
                "composite op is seen only as the primitives that it runs, so map those",
                stacklevel=2,
            )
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
        usual = _as_in_pytorch(func.__name__, shapes, _shapes(result)) if self._custom else None
        if usual is not None and usual[0] in self._custom:
            func, operands, out_shape = usual
            count = self._custom[func](*operands, out_shape=out_shape)
        elif func in self._custom:
            self._unmatched.discard(func)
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

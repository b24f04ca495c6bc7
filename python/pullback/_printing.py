"""The text of a tensor."""

import math
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from . import _C, _dtypes

_DEFAULTS = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80}
_PROFILES: dict[str, dict[str, Any]] = {
    "default": _DEFAULTS,
    "short": _DEFAULTS | {"precision": 2, "edgeitems": 2},
    "full": _DEFAULTS | {"threshold": math.inf},
}
_options = SimpleNamespace(**_DEFAULTS, sci_mode=None)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """A tensor of more than `threshold` elements shows `edgeitems` at each end of each axis."""
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    vars(_options).update(_PROFILES.get(profile or "", {}), sci_mode=sci_mode)
    vars(_options).update({name: value for name, value in given.items() if value is not None})


def _shown(tensor: Any, summarize: bool) -> Any:
    """Nested lists of the values to print, with an Ellipsis where some are left out."""
    if not summarize or tensor.dim() == 0:
        return tensor.tolist()
    count, edge = len(tensor), _options.edgeitems
    kept = range(count) if count <= 2 * edge else [*range(edge), None, *range(count - edge, count)]
    return [... if i is None else _shown(tensor[i], True) for i in kept]


def _numbers(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list):
        for item in nested:
            yield from _numbers(item)
    elif nested is not ...:
        yield nested


def _number_format(numbers: list[Any]) -> tuple[Callable[[Any], str], int]:
    """One notation and one width for all the numbers."""
    if not isinstance(numbers[0], float):
        return str, max(len(str(number)) for number in numbers)
    telling = [number for number in numbers if math.isfinite(number) and number != 0]
    largest, smallest = max(map(abs, telling), default=1), min(map(abs, telling), default=1)
    whole = all(number.is_integer() for number in telling)
    scientific = largest / smallest > 1000 or largest > 1e8 or smallest < 1e-4
    if _options.sci_mode is not None:
        scientific = _options.sci_mode
    spec = f".{_options.precision}e" if scientific else "#.0f" if whole else f".{_options.precision}f"
    return lambda number: format(number, spec), max((len(format(number, spec)) for number in telling), default=1)


def _layout(nested: Any, rank: int, indent: int, text: Callable[[Any], str], width: int) -> str:
    if rank == 0:
        return text(nested).rjust(width)
    margin = " " * (indent + 1)
    if rank > 1:
        rows = ("..." if row is ... else _layout(row, rank - 1, indent + 1, text, width) for row in nested)
        return "[" + ("," + "\n" * (rank - 1) + margin).join(rows) + "]"
    items = [" ..." if item is ... else text(item).rjust(width) for item in nested]
    per_line = max(1, (_options.linewidth - indent) // (width + 2))
    return "[" + (",\n" + margin).join(", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line)) + "]"


def _elements(tensor: Any, indent: int) -> str:
    if tensor.numel() == 0:
        return "[]"
    nested = _shown(tensor.detach(), tensor.numel() > _options.threshold)
    return _layout(nested, tensor.dim(), indent, *_number_format(list(_numbers(nested)) or [0]))


def describe(tensor: Any, name: str, contents: str | None = None) -> str:
    if _C._functorch.is_functorch_wrapped_tensor(tensor):
        return f"TransformedTensor({_C._functorch.get_unwrapped(tensor)!r}, size={tuple(tensor.shape)})"
    indent = len(name) + 1
    notes = []
    if contents is not None:
        body = contents
    elif tensor.is_sparse:
        indices, values = (_elements(part, indent + 15) for part in (tensor._indices(), tensor._values()))
        body = f"indices=tensor({indices}),\n{' ' * indent}values=tensor({values}),\n{' ' * indent}"
        body += f"size={tuple(tensor.shape)}"
        notes += [f"nnz={tensor._nnz()}", "layout=torch.sparse_coo"]
    elif tensor.is_meta or hasattr(tensor, "__torch_dispatch__"):
        body = "..."
        notes += [f"device='{tensor.device}'", f"size={tuple(tensor.shape)}"]
    else:
        body = _elements(tensor, indent)
        if tensor.numel() == 0 and tensor.dim() != 1:
            notes.append(f"size={tuple(tensor.shape)}")
    implied = (_dtypes.int64, _dtypes.bool) if body not in ("[]", "...") else ()
    if tensor.dtype not in (_C.get_default_dtype(), *implied):
        notes.append(f"dtype={tensor.dtype}")
    if tensor.requires_grad:
        notes.append("requires_grad=True" if tensor.is_leaf else f"grad_fn=<{type(tensor.grad_fn).__name__}>")
    text = f"{name}({body}"
    for note in notes:
        too_long = len(text.rpartition("\n")[2]) + len(note) + 4 > _options.linewidth
        text += f",\n{' ' * indent}{note}" if too_long else f", {note}"
    return text + ")"

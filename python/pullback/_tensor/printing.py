"""The text of a tensor."""

import math
import sys
from types import SimpleNamespace
from typing import Any

from .. import _C, _dtypes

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


def _elements(tensor: Any, indent: int) -> str:
    limits = (int(min(limit, sys.maxsize)) for limit in (_options.threshold, _options.edgeitems, _options.linewidth))
    return _C._format_elements(tensor, _C._PrintOptions(_options.precision, *limits, _options.sci_mode), indent)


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
    elif tensor.is_sparse_csr:
        parts = {"crow_indices": tensor.crow_indices(), "col_indices": tensor.col_indices(), "values": tensor._values()}
        lines = (f"{key}=tensor({_elements(part, indent + len(key) + 8)})" for key, part in parts.items())
        body = f",\n{' ' * indent}".join(lines)
        notes += [f"size={tuple(tensor.shape)}", f"nnz={tensor._nnz()}"]
    elif tensor.is_meta or hasattr(tensor, "__torch_dispatch__"):
        body = "..."
        notes += [f"device='{tensor.device}'", f"size={tuple(tensor.shape)}"]
    else:
        body = _elements(tensor, indent)
        if tensor.numel() == 0 and tensor.dim() != 1:
            notes.append(f"size={tuple(tensor.shape)}")
    implied = (_dtypes.int64, _dtypes.bool, _C.get_default_dtype().to_complex()) if body not in ("[]", "...") else ()
    if tensor.dtype not in (_C.get_default_dtype(), *implied):
        notes.append(f"dtype={tensor.dtype}")
    if tensor.is_sparse_csr:
        notes.append("layout=torch.sparse_csr")
    if tensor.requires_grad:
        notes.append("requires_grad=True" if tensor.is_leaf else f"grad_fn=<{type(tensor.grad_fn).__name__}>")
    return _with_notes(f"{name}({body}", notes, indent)


def _with_notes(text: str, notes: list[str], indent: int) -> str:
    for note in notes:
        too_long = len(text.rpartition("\n")[2]) + len(note) + 4 > _options.linewidth
        text += f",\n{' ' * indent}{note}" if too_long else f", {note}"
    return text + ")"

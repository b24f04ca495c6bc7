"""Makes an exported program of a traced module or function, which remembers the arguments that it was traced with."""

import functools
import warnings
from typing import Any

from .. import _C, nn
from .._tensor import Tensor
from ..autograd import enable_grad, no_grad
from ..export._dims import Dim, dynamic_axes, with_free_sizes
from ..export._signature import tensors_in
from ..export._trace import as_module, is_exporting, trace
from ..random import fork_rng
from ..utils import _pytree as pytree

Example = tuple[tuple[Any, ...], dict[str, Any]]


def example_of(inputs: Any, kwargs: dict[str, Any] | None) -> Example:
    args = () if inputs is None else tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)
    return pytree.tree_map_only(Tensor, _fresh, (args, dict(kwargs or {})))


def _fresh(tensor: Tensor) -> Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def remember(traced: Any, example: Example) -> None:
    vars(traced)["_traced_with"] = example


def try_out(traced: Any) -> None:
    """Warns if it cannot be saved. That is no error, because it still runs."""
    if is_exporting():
        return
    example: Example = traced._traced_with
    with fork_rng():
        # A real call comes first, so that lazy layers and the code's own caches are filled with real tensors.
        args, kwargs = pytree.tree_map_only(Tensor, Tensor.clone, example)
        traced(*args, **kwargs)
        try:
            _export(as_module(traced), example, [])
        except Exception as error:  # noqa: BLE001 - the module's own code may raise anything on tensors without values
            warnings.warn(f"jit.trace: the result will run, but saving it will fail: {error}", stacklevel=3)


def program_of(traced: Any) -> Any:
    """Each size is dynamic unless the code fixes it, or it is 1 in the example and is not the first of its tensor."""
    example: Example | None = getattr(traced, "_traced_with", None)
    if example is None:
        raise NotImplementedError(
            "jit.save: Pullback saves the ops that a call runs, so it needs example inputs; "
            "save the result of jit.trace(model, example)"
        )
    module, tensors = as_module(traced), tensors_in(example)
    with fork_rng():
        program, axes = with_free_sizes(functools.partial(_export, module, example), tensors)
        single = [own for own, tensor in zip(axes, tensors, strict=True) if tensor.shape[:1] == (1,)]
        if not single:
            return program
        for own in single:
            own[0] = Dim("batch")
        try:
            # This traces a batch of two, on which code such as `squeeze()` acts otherwise than on the example.
            batched = _export(module, example, axes)
            return batched if _agree(program, batched, tensors) else program
        except (RuntimeError, ValueError, IndexError, AssertionError):  # The code works for a batch of one only.
            return program


def _export(module: nn.Module, example: Example, axes: list[dict[int, Dim]]) -> Any:
    # A loaded module can be trained, even if it was saved under `no_grad`.
    with enable_grad():
        native, signature = trace(_C._export.export, module, *example, dynamic_axes(axes), forgets_assignments=True)
    native.signature = signature.text()
    return native


def _agree(first: Any, second: Any, inputs: list[Tensor]) -> bool:
    def results(program: Any) -> Any:
        with no_grad(), fork_rng():
            stored = [each.tensor if each.tensor.requires_grad else each.tensor.clone() for each in program.tensors()]
            return program.run([each.clone() for each in inputs], stored)

    return first.signature == second.signature and all(
        a.shape == b.shape and a.allclose(b, 1e-4, 1e-6, equal_nan=True)
        for a, b in zip(results(first), results(second), strict=True)
    )

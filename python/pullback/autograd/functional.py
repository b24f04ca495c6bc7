"""Derivatives of functions of tensors, by ordinary backward passes. `func` has the faster, composable forms.

Inputs and outputs are tensors or tuples of them, and each result has the same form. With `strict`, an output that
does not depend on an input is an error; otherwise that derivative is zero. With `create_graph` as well, so is a result
that cannot be differentiated again.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from ._engine import grad
from .function import _internal_transform
from .grad_mode import enable_grad

_Function = Callable[..., Any]


def _tensors(values: Any, role: str) -> tuple[Any, ...]:
    values = values if isinstance(values, tuple) else (values,)
    if not all(isinstance(value, _C.TensorBase) for value in values):
        raise TypeError(f"the {role} must be a Tensor or a tuple of Tensors")
    return values


def _like(form: Any, values: Sequence[Any], create_graph: bool = True) -> Any:
    values = tuple(values if create_graph else (value.detach() for value in values))
    return values if isinstance(form, tuple) else values[0]


def _leaves(inputs: Any, create_graph: bool) -> tuple[Any, ...]:
    tensors = _tensors(inputs, "inputs")
    return tuple(x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_() for x in tensors)


def _directions(v: Any, like: Sequence[Any]) -> tuple[Any, ...]:
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError("the vector v can only be None if it stands for a single Tensor with a single element")
        return (_C.ops.ones_like(like[0]),)
    vectors = _tensors(v, "vector v")
    if [each.shape for each in vectors] != [each.shape for each in like]:
        raise RuntimeError(
            f"v has invalid size: should be {[x.shape for x in like]} but got {[x.shape for x in vectors]}"
        )
    return vectors


def _pull(
    outputs: Sequence[Any],
    inputs: Sequence[Any],
    seeds: Sequence[Any],
    create_graph: bool,
    strict: bool,
    batched: bool = False,
) -> tuple[Any, ...]:
    pairs = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if output.requires_grad]
    grads = (None,) * len(inputs)
    if pairs:
        live, live_seeds = zip(*pairs, strict=True)
        grads = grad(live, inputs, live_seeds, True, create_graph, allow_unused=True, is_grads_batched=batched)
    if strict and (len(pairs) < len(outputs) or any(g is None for g in grads)):
        raise RuntimeError("an output of the function is independent of an input, which is not allowed in strict mode")
    if strict and create_graph and not all(g is not None and g.requires_grad for g in grads):
        raise RuntimeError("a derivative is independent of the inputs, which strict mode forbids with create_graph")
    batch = seeds[0].shape[:1] if batched else ()
    return tuple(x.new_zeros((*batch, *x.shape)) if g is None else g for g, x in zip(grads, inputs, strict=True))


def _push(outputs: Sequence[Any], inputs: Sequence[Any], v: Sequence[Any], create_graph: bool, strict: bool) -> Any:
    """A pullback is linear in its seed, so differentiating it by the seed gives the Jacobian times `v`."""
    seeds = tuple(_C.ops.zeros_like(output, requires_grad=True) for output in outputs)
    return _pull(_pull(outputs, inputs, seeds, True, strict), seeds, v, create_graph, strict)


def _gradient(output: Any, inputs: Sequence[Any], strict: bool) -> tuple[Any, ...]:
    if not isinstance(output, _C.TensorBase) or output.numel() != 1:
        raise RuntimeError("the function must return a single Tensor with a single element")
    return _pull((output,), inputs, (_C.ops.ones_like(output),), True, strict)


@enable_grad()
def vjp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns the function's result, and `v` times its Jacobian."""
    leaves = _leaves(inputs, create_graph)
    result = func(*leaves)
    outputs = _tensors(result, "outputs")
    product = _pull(outputs, leaves, _directions(v, outputs), create_graph, strict)
    return _like(result, outputs, create_graph), _like(inputs, product, create_graph)


@enable_grad()
def jvp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns the function's result, and its Jacobian times `v`."""
    leaves = _leaves(inputs, create_graph)
    result = func(*leaves)
    outputs = _tensors(result, "outputs")
    product = _push(outputs, leaves, _directions(v, leaves), create_graph, strict)
    return _like(result, outputs, create_graph), _like(result, product, create_graph)


def _second_order(product: _Function, func: _Function, inputs: Any, v: Any, create_graph: bool, strict: bool) -> Any:
    with enable_grad():
        leaves = _leaves(inputs, create_graph)
        output = func(*leaves)
        result = product(_gradient(output, leaves, strict), leaves, _directions(v, leaves), create_graph, strict)
    return _like(output, (output,), create_graph), _like(inputs, result, create_graph)


def vhp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns a scalar function's result, and `v` times its Hessian."""
    return _second_order(_pull, func, inputs, v, create_graph, strict)


def hvp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns a scalar function's result, and its Hessian times `v`."""
    return _second_order(_push, func, inputs, v, create_graph, strict)


def _jacobian_row(output: Any, inputs: Sequence[Any], create_graph: bool, strict: bool, vectorize: bool) -> list[Any]:
    count = output.numel()
    if count == 0:
        return [x.new_zeros((*output.shape, *x.shape)) for x in inputs]
    if vectorize:
        basis = _C.ops.eye(count, dtype=output.dtype).view(count, *output.shape)
        blocks = _pull((output,), inputs, (basis,), create_graph, strict, batched=True)
    else:
        rows = [_pull((entry,), inputs, (entry.new_ones(()),), create_graph, strict) for entry in output.reshape(-1)]
        blocks = tuple(_C.ops.stack(column) for column in zip(*rows, strict=True))
    return [block.reshape((*output.shape, *x.shape)) for block, x in zip(blocks, inputs, strict=True)]


@enable_grad()
def jacobian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """`result[i][j]` has the axes of output i, then those of input j. `vectorize` batches the backward passes."""
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f'Expected strategy to be either "forward-mode" or "reverse-mode", got {strategy!r}')
    if strict and (vectorize or strategy == "forward-mode"):
        raise RuntimeError("jacobian: strict=True cannot be combined with vectorize=True or forward mode")
    leaves = _leaves(inputs, create_graph)
    if strategy == "forward-mode":
        results = []

        def flat(primals: tuple[Any, ...]) -> Any:
            results.append(func(*primals))
            return _tensors(results[0], "outputs"), ()

        with _internal_transform():
            blocks = _C._functorch.jacfwd(flat, leaves, _C._functorch.Randomness.error)[0]
        result, rows = results[0], [blocks[i : i + len(leaves)] for i in range(0, len(blocks), len(leaves))]
    else:
        result = func(*leaves)
        rows = [
            _jacobian_row(output, leaves, create_graph, strict, vectorize) for output in _tensors(result, "outputs")
        ]
    return _like(result, [_like(inputs, row, create_graph) for row in rows])


def hessian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of a scalar function's gradient."""

    def gradient(*leaves: Any) -> Any:
        if outer_jacobian_strategy == "forward-mode":
            return _like(inputs, _C._functorch.grad(lambda xs: ((func(*xs).reshape(()),), ()), leaves)[0])
        return _like(inputs, _gradient(func(*leaves), leaves, strict))

    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)

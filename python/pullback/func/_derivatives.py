"""Transforms that differentiate. With `has_aux`, the function returns a pair whose second part is passed through."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._dtypes import strided
from .._tensor import Tensor
from ..autograd import set_grad_enabled
from ..utils import _pytree as pytree
from ._vmap import randomness_named

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


def _tensor_leaves(tree: Any, role: str) -> tuple[list[Tensor], pytree.TreeSpec]:
    leaves, spec = pytree.tree_flatten(tree)
    if not leaves or not all(isinstance(leaf, Tensor) for leaf in leaves):
        raise RuntimeError(f"expected the {role} to be a Tensor or a non-empty structure of Tensors, got {tree!r}")
    return leaves, spec


def _writable(arg: Any, lifted: dict[int, Tensor]) -> Any:
    """Makes an argument's plain tensors the transform's own, so that differentiated values may be written to them."""

    def can_take_gradients(leaf: Any) -> bool:
        return type(leaf) is Tensor and leaf.layout is strided and (leaf.is_floating_point() or leaf.is_complex())

    def lift(leaf: Any) -> Any:
        return lifted.setdefault(id(leaf), _C._functorch.lift_argument(leaf)) if can_take_gradients(leaf) else leaf

    return pytree.tree_map(lift, arg) if any(map(can_take_gradients, pytree.tree_leaves(arg))) else arg


class _Flattened:
    """A call as a function from a list of tensors to (values, aux), which remembers the structures involved."""

    def __init__(
        self, func: _Function, args: Sequence[Any], kwargs: dict[str, Any], argnums: _Argnums, has_aux: bool
    ) -> None:
        self.func, self.args, self.kwargs, self.has_aux = func, args, kwargs, has_aux
        numbers = argnums if isinstance(argnums, tuple) else (argnums,)
        if not all(isinstance(n, int) and -len(args) <= n < len(args) for n in numbers):
            raise RuntimeError(f"Got argnums={argnums}, but there are {len(args)} positional inputs")
        self.positions = [n % len(args) for n in numbers]
        if len(set(self.positions)) < len(numbers):
            raise RuntimeError(f"argnums elements must be unique, got {argnums}")
        self.primals, self.in_spec = _tensor_leaves(tuple(args[n] for n in self.positions), "differentiated arguments")
        self.single = not isinstance(argnums, tuple)

    def __call__(self, primals: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        given = dict(zip(self.positions, pytree.tree_unflatten(primals, self.in_spec), strict=True))
        lifted: dict[int, Tensor] = {}
        args = [given[i] if i in given else _writable(arg, lifted) for i, arg in enumerate(self.args)]
        result = self.func(*args, **{name: _writable(arg, lifted) for name, arg in self.kwargs.items()})
        if self.has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError("with has_aux=True, the function must return a tuple (output, aux)")
        result, aux = result if self.has_aux else (result, None)
        values, self.out_spec = _tensor_leaves(result, "function's output")
        self.aux_leaves, self.aux_spec = pytree.tree_flatten(aux)
        return values, [leaf for leaf in self.aux_leaves if isinstance(leaf, Tensor)]

    def like_inputs(self, tensors: Sequence[Tensor]) -> Any:
        tree = pytree.tree_unflatten(tensors, self.in_spec)
        return tree[0] if self.single else tree

    def like_outputs(self, values: Sequence[Any]) -> Any:
        return pytree.tree_unflatten(values, self.out_spec)

    def aux(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        """What is added to a transform's results: the auxiliary value, or nothing."""
        unwrapped = iter(tensors)
        leaves = [next(unwrapped) if isinstance(leaf, Tensor) else leaf for leaf in self.aux_leaves]
        return (pytree.tree_unflatten(leaves, self.aux_spec),) if self.has_aux else ()


def _leaves_like(tree: Any, spec: pytree.TreeSpec, role: str) -> list[Tensor]:
    leaves, found = _tensor_leaves(tree, role)
    if found != spec:
        raise RuntimeError(f"expected the {role} to have the same structure as the values that they belong to")
    return leaves


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that returns the gradient of a scalar `func` for the arguments `argnums`, and what `func` returned."""

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = _Flattened(func, args, kwargs, argnums, has_aux)
        grads, (value,), aux = _C._functorch.grad(call, call.primals)
        return call.like_inputs(grads), (value, *call.aux(aux)) if has_aux else value

    return transformed


def grad(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that returns the gradient of a scalar `func` for the arguments `argnums`."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        grads, result = both(*args, **kwargs)
        return (grads, result[1]) if has_aux else grads

    return transformed


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `func(*primals)`, and a function from the gradients of that result to those of the primals."""
    call = _Flattened(func, primals, {}, tuple(range(len(primals))), has_aux)
    native = _C._functorch.Vjp(call, call.primals)
    values, aux = native.outputs()

    def pullback(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        seeds = _leaves_like(cotangents, call.out_spec, "cotangents")
        with set_grad_enabled(_C.is_grad_enabled() if create_graph is None else create_graph):
            return call.like_inputs(native(seeds, retain_graph))

    return call.like_outputs(values), pullback, *call.aux(aux)


def jvp(
    func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """Returns `func(*primals)`, and its derivative in the direction of `tangents`."""
    if not isinstance(primals, tuple):
        raise RuntimeError("jvp: expected primals to be a tuple, as in jvp(f, (x,), (t,))")
    call = _Flattened(func, primals, {}, tuple(range(len(primals))), has_aux)
    directions = _leaves_like(tangents, call.in_spec, "tangents")
    derived, values, aux = _C._functorch.jvp(call, call.primals, directions, strict)
    return call.like_outputs(values), call.like_outputs(derived), *call.aux(aux)


def linearize(func: _Function, *primals: Any) -> tuple[Any, _Function]:
    """Returns `func(*primals)`, and a function from tangents to the derivative there. `func` runs only once."""
    output, pull = vjp(func, *primals)
    # A pullback is linear, so its own pullback at any point is the Jacobian.
    _, push = vjp(pull, pytree.tree_map(_C.ops.zeros_like, output))
    return output, lambda *tangents: push(tangents)[0]


def _jacobian(native: _Function, option: Any, func: _Function, argnums: _Argnums, has_aux: bool) -> _Function:
    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = _Flattened(func, args, kwargs, argnums, has_aux)
        blocks, _, aux = native(call, call.primals, option)
        width = len(call.primals)
        jacobian = call.like_outputs([call.like_inputs(blocks[i : i + width]) for i in range(0, len(blocks), width)])
        return (jacobian, *call.aux(aux)) if has_aux else jacobian

    return transformed


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """A function that returns the Jacobian by reverse mode, which suits few outputs."""
    return _jacobian(_C._functorch.jacrev, chunk_size, func, argnums, has_aux)


def jacfwd(func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> _Function:
    """A function that returns the Jacobian by forward mode, which suits few inputs."""
    return _jacobian(_C._functorch.jacfwd, randomness_named(randomness), func, argnums, has_aux)


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """A function that gives the second derivatives of `func`."""
    return jacfwd(jacrev(func, argnums), argnums)

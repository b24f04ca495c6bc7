"""Looking at the backward graph, and hooks on what it saves and computes."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import _C, _pickled_names
from ..utils.hooks import RemovableHandle, _NativeHandle
from ._engine import _as_tuple
from ._node import GradientEdge, Node, node_of

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
    "to_dot",
]


def _edge_of(tensor: "Tensor") -> Any:
    edge = _C._gradient_edge(tensor)
    if edge is None:
        raise RuntimeError("a Tensor that does not require gradients has no gradient edge")
    return edge


def get_gradient_edge(tensor: "Tensor") -> GradientEdge:
    """The node that receives this tensor's gradient, and which of its inputs that is."""
    edge = _edge_of(tensor)
    return GradientEdge(node_of(edge), edge.index)


def increment_version(tensor: "Tensor | Iterable[Tensor]") -> None:
    """Declares that tensors have been written to by other means than ops."""
    for each in _as_tuple(tensor):
        _C._increment_version(each)


def to_dot(outputs: "Tensor | Sequence[Tensor]", names: "Mapping[str, Tensor] | None" = None) -> str:
    """Graphviz text for the graph behind `outputs`, with shapes and saved bytes on each node."""
    return _C._to_dot(_as_tuple(outputs), list(dict(names or {}).items()))


# Keeps installed hooks alive. Autograd does not own them, and a program may drop their context manager before it exits.
_installed_hooks: set[Any] = set()


class saved_tensors_hooks:
    """Within it, autograd keeps `pack_hook(tensor)` for each tensor it saves, and later calls `unpack_hook` on it."""

    def __init__(self, pack_hook: Callable[["Tensor"], Any], unpack_hook: Callable[[Any], "Tensor"]) -> None:
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook
        self._installed: list[Any] = []

    def __enter__(self) -> None:
        native = _C._SavedTensorHooks(self.pack_hook, self.unpack_hook)
        native.install()
        self._installed.append(native)
        _installed_hooks.add(native)

    def __exit__(self, *exception: object) -> None:
        native = self._installed.pop()
        native.uninstall()
        _installed_hooks.remove(native)


class save_on_cpu(saved_tensors_hooks):
    """Saved tensors are on the CPU already, so they are kept as they are."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda tensor: tensor.detach(), lambda tensor: tensor)


@contextlib.contextmanager
def allow_mutation_on_saved_tensors() -> Iterator[None]:
    """A tensor that autograd saves within it may be written to. The first write copies it for the backward pass."""
    native = _C._PreservingHooks()
    native.install()
    try:
        yield
    finally:
        native.uninstall()


@contextlib.contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """Within it, using saved-tensor hooks raises `error_message`."""
    earlier = _C._forbid_saved_tensor_hooks(error_message)
    try:
        yield
    finally:
        _C._forbid_saved_tensor_hooks(earlier)


def register_multi_grad_hook(
    tensors: "Sequence[Tensor]", fn: Callable[[Any], None], *, mode: str = "all"
) -> RemovableHandle:
    """Calls `fn` once in each backward pass that reaches any of `tensors`.

    In mode "all" it gets all their gradients, with None for those that the pass does not reach. In mode "any" it gets
    the first.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"Expects mode to be one of ('all', 'any') but got {mode}")
    edges = [_edge_of(tensor) for tensor in tensors]
    # The hooks live on these nodes, so they must not own them.
    nodes = [edge.sequence() for edge in edges]
    arrived: dict[int, dict[int, Any]] = {}

    def hook_for(position: int) -> Callable[[Any, Any], None]:
        def hook(grad: tuple[Any], _: object) -> None:
            backward_pass = _C._current_graph_task_id()
            if backward_pass not in arrived:
                arrived[backward_pass] = {}
                _C._queue_callback(lambda: arrived.pop(backward_pass))
            grads = arrived[backward_pass]
            grads[position] = grad[0] if mode == "all" else None
            if mode == "any" and len(grads) == 1:
                fn(grad[0])
            elif mode == "all" and len(grads) == sum(map(_C._pass_reaches, nodes)):
                fn([grads.get(i) for i in range(len(nodes))])

        return hook

    return _NativeHandle(*(edge.add_hook(_C._Moment.gradient, hook_for(i)) for i, edge in enumerate(edges)))


_pickled_names.publish_exports(__name__)

"""The ops of one call of a model, as a `GraphDef`."""

import contextlib
from typing import Any

from ..._tensor import Tensor
from ...autograd import no_grad
from ...nn import Module
from .._python_dispatch import TorchDispatchMode
from .._pytree import tree_leaves
from ._encoding import field, message


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        self.nodes: list[bytes] = []
        self.scopes: list[str] = []
        self._producers: dict[Tensor, str] = {}

    def add(self, name: str, op: str, inputs: Any, outputs: Any) -> None:
        sources = [self._producers[each] for each in _tensors_in(inputs) if each in self._producers]
        self.nodes.append(message({1: name, 2: op}) + b"".join(field(3, source) for source in sources))
        self._producers |= dict.fromkeys(_tensors_in(outputs), name)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        scope = self.scopes[-1] if self.scopes else "hooks"
        self.add(f"{scope}/{func.__name__}_{len(self.nodes)}", func.__name__, (args, kwargs), result)
        return result

    def follow(self, module: Module, scope: str, undo: contextlib.ExitStack) -> None:
        """Puts the module's ops in a group of their own."""

        def leave(*_: object) -> None:
            self.scopes.pop()

        undo.enter_context(module.register_forward_pre_hook(lambda *_: self.scopes.append(scope), prepend=True))
        undo.enter_context(module.register_forward_hook(leave))


def _tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def graph_of(model: Module, inputs: tuple[Any, ...]) -> bytes:
    """Calls the model once in evaluation mode, which leaves its statistics and the random generator alone."""
    recorder, root = _Recorder(), type(model).__name__
    for i, tensor in enumerate(_tensors_in(inputs)):
        recorder.add(f"input/{i}", "Input", (), tensor)
    for name, tensor in (*model.named_parameters(root), *model.named_buffers(root)):
        recorder.add(name.replace(".", "/"), "Parameter", (), tensor)
    with contextlib.ExitStack() as undo:
        for name, module in model.named_modules(prefix=root):
            recorder.follow(module, name.replace(".", "/"), undo)
            undo.callback(setattr, module, "training", module.training)
            module.training = False
        with no_grad(), recorder:
            outputs = model(*inputs)
    recorder.add("output", "Output", outputs, ())
    return b"".join(field(1, node) for node in recorder.nodes)

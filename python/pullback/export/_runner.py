"""The module that runs an exported program."""

from typing import Any, Self

from .. import _C, nn
from .._tensor import Tensor
from ._signature import Signature, unflatten

_Role = _C._export.Role


class Runner(nn.Module):
    def __init__(self, native: Any) -> None:
        super().__init__()
        self._native = native
        self._signature = Signature.of(native)
        self._places = []
        for stored in native.tensors():
            tensor = stored.tensor.detach()
            if stored.role == _Role.parameter:
                tensor = nn.Parameter(tensor, stored.tensor.requires_grad and not tensor.is_inference())
            aliases = [alias for alias, name in self._signature.aliases.items() if name == stored.name]
            places = [self._hold(path, tensor, stored.role) for path in (stored.name, *aliases)]
            self._places.append(places[0])
        super().train(self._signature.modes != [False])

    def train(self, mode: bool = True) -> Self:
        """Accepts only the mode that the program was exported in, because its ops are fixed."""
        modes = self._signature.modes
        fits = (mode or not self._native.acts_as_in_training()) if modes is None else modes == [mode]
        if not fits:
            name = "train" if mode else "eval"
            raise NotImplementedError(
                f"{name}() cannot change the mode of an exported program; call {name}() on the module before export"
            )
        return super().train(mode)

    def _hold(self, path: str, tensor: Any, role: Any) -> tuple[nn.Module, str]:
        *steps, name = path.split(".")
        owner: nn.Module = self
        for step in steps:
            if step not in owner._modules:
                owner.add_module(step, nn.Module())
            owner = getattr(owner, step)
        if role == _Role.parameter:
            owner.register_parameter(name, tensor)
        else:
            owner.register_buffer(name, tensor, persistent=role == _Role.buffer)
        return owner, name

    def _stored_tensors(self) -> list[Tensor]:
        return [getattr(*place) for place in self._places]

    def _program(self) -> Any:
        """With the tensors that the module holds now."""
        return self._native.with_tensors(self._stored_tensors())

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        given, outputs = self._signature.tensors_of_call(args, kwargs), self._signature.outputs
        results: tuple[Tensor, ...] = self._native.run(given, self._stored_tensors())
        if outputs is not None:
            return unflatten(iter(results), outputs)
        return results[0] if len(results) == 1 else results

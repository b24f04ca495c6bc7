"""Recurrent layers, and their cells."""

from typing import Any

from ..._C import ops as _ops
from ..._dtypes import device, dtype
from ..._tensor import Tensor
from .. import init
from .._packed_sequence import PackedSequence
from ..parameter import Parameter
from ._settings import changed
from .module import Module

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
_State = Tensor | tuple[Tensor, Tensor] | None


def _elman_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"the nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    @property
    def _mode(self) -> str:
        """A key of `_GATES`."""
        raise NotImplementedError(f"{type(self).__name__} names no recurrence; subclass a cell such as GRUCell")

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"{type(self).__name__}: hidden_size must be greater than zero, got {hidden_size}")
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def reset_parameters(self) -> None:
        init._uniform_by_fan_in(self.hidden_size, *self.parameters())

    def _parts(self, hx: _State) -> list[Any]:
        """The hidden state and the cell state, each of which may be None."""
        if hx is None:
            return [None, None]
        if isinstance(hx, Tensor) == (self._mode == "LSTM"):
            raise RuntimeError(
                f"{type(self).__name__}: the state is a pair of tensors for an LSTM, and else one tensor"
            )
        return [hx, None] if isinstance(hx, Tensor) else list(hx)

    def extra_repr(self) -> str:
        settings = changed(
            self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *settings])


class RNNBase(_Recurrent):
    """Runs over [time, batch, inputs], one sequence without the batch axis, or a `PackedSequence`.

    It returns the last layer's outputs, and the final state, whose first axis goes through each layer's directions.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: device | str | None = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bool(bias))
        if mode not in _GATES:
            raise ValueError(f"unrecognized RNN mode: {mode}")
        if num_layers <= 0 or not 0 <= dropout <= 1:
            raise ValueError(f"{mode}: expected at least one layer and a probability, got {num_layers=} and {dropout=}")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(f"{mode}: proj_size is for an LSTM, and must be below hidden_size, got {proj_size}")
        self.mode = mode
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bool(bidirectional)
        self.proj_size = proj_size
        self._all_weights: list[list[str]] = []
        sums, outputs = _GATES[mode] * hidden_size, proj_size or hidden_size
        directions = ["", "_reverse"] if bidirectional else [""]
        for layer in range(num_layers):
            inputs = outputs * len(directions) if layer else input_size
            shapes = {"weight_ih": [sums, inputs], "weight_hh": [sums, outputs]}
            shapes |= {"bias_ih": [sums], "bias_hh": [sums]} if bias else {}
            shapes |= {"weight_hr": [proj_size, hidden_size]} if proj_size else {}
            for direction in directions:
                self._all_weights.append([f"{kind}_l{layer}{direction}" for kind in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values(), strict=True):
                    self.register_parameter(name, Parameter(_ops.empty(shape, device=device, dtype=dtype)))
        self.reset_parameters()

    @property
    def _mode(self) -> str:
        return self.mode

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Does nothing. In PyTorch it matters only for cuDNN."""

    def forward(self, input: Tensor | PackedSequence, hx: _State = None) -> tuple[Any, Any]:
        state = self._parts(hx)
        if isinstance(input, PackedSequence):
            rows, *state = self._run(input.data, _reordered(state, input.sorted_indices), input.batch_sizes.tolist())
            output, state = input._replace(data=rows), _reordered(state, input.unsorted_indices)
        elif input.dim() == 2:
            results = self._run(input.unsqueeze(1), [None if part is None else part.unsqueeze(1) for part in state])
            output, *state = (result.squeeze(1) for result in results)
        elif input.dim() == 3:
            steps, *state = self._run(input.transpose(0, 1) if self.batch_first else input, state)
            output = steps.transpose(0, 1) if self.batch_first else steps
        else:
            raise ValueError(f"{type(self).__name__}: expected a 2D or 3D input, got shape {list(input.shape)}")
        return output, tuple(state) if self.mode == "LSTM" else state[0]

    def _run(self, input: Tensor, state: list[Any], batch_sizes: list[int] | None = None) -> tuple[Any, ...]:
        weights = [getattr(self, name) for name in self._flat_weights_names]
        layout = self.mode, self.bias, self.proj_size > 0, self.bidirectional
        return _ops._recurrent(input, *state, weights, *layout, self.dropout if self.training else 0, batch_sizes)


def _reordered(state: list[Any], order: Tensor | None) -> list[Any]:
    return [part if part is None or order is None else part.index_select(1, order) for part in state]


class RNN(RNNBase):
    """Elman's network. Further arguments are those of `RNNBase` from `bias`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_elman_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Its state is a pair: the hidden state and the cell state."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Layers of `GRUCell`, run along a sequence."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step on [batch, inputs] or [inputs]. It returns the next state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: device | str | None = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        sums = _GATES[self._mode] * hidden_size
        self.weight_ih = Parameter(_ops.empty(sums, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(self.weight_ih.new_empty(sums, hidden_size))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, Parameter(self.weight_ih.new_empty(sums)) if bias else None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: _State = None) -> Any:
        operands = [input, *self._parts(hx)]
        if single := input.dim() == 1:
            operands = [None if each is None else each.unsqueeze(0) for each in operands]
        state = _ops._recurrent_step(*operands, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, self._mode)
        if single:
            state = tuple(part.squeeze(0) for part in state)
        return state if self._mode == "LSTM" else state[0]


class RNNCell(RNNCellBase):
    """One step of a plain recurrence: tanh or ReLU of linear maps of the input and the state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: device | str | None = None,
        dtype: dtype | None = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)

    @property
    def _mode(self) -> str:
        return _elman_mode(self.nonlinearity)

    def extra_repr(self) -> str:
        return ", ".join([super().extra_repr(), *changed(self, nonlinearity="tanh")])


class LSTMCell(RNNCellBase):
    """One step of a recurrence whose gates guard a cell state. It returns `(h, c)`."""

    _mode = "LSTM"


class GRUCell(RNNCellBase):
    """One step of a recurrence with a reset gate and an update gate."""

    _mode = "GRU"

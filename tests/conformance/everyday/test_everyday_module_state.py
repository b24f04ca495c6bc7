"""Modules keep their ties, their mode and their members' identity, or refuse."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.distributed.checkpoint.state_dict import set_model_state_dict
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

unties = pytest.mark.beyond_pytorch("each name gets its own tensor")


def tied():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3, bias=False))
    model[1].weight = model[0].weight
    model[0].register_buffer("scale", torch.rand(2))
    model[1].register_buffer("scale", model[0].scale)
    return model


def is_tied(model):
    return model[1].weight is model[0].weight and model[1].scale is model[0].scale


def layer_by_layer(model, state):
    for layer in model.modules():
        layer.to_empty(device="cpu", recurse=False)
    model.load_state_dict(state)


LOADS = {
    "assign": lambda model, state: model.load_state_dict(state, assign=True),
    "assign copies": lambda model, state: model.load_state_dict({k: v.clone() for k, v in state.items()}, assign=True),
    "assign one name": lambda model, state: model.load_state_dict(
        {name: value for name, value in state.items() if name.startswith("1.")}, strict=False, assign=True
    ),
    "to_empty": lambda model, state: model.to_empty(device="cpu").load_state_dict(state),
    "to_empty by layer": layer_by_layer,
    "set_model_state_dict": set_model_state_dict,
}


@unties
@pytest.mark.parametrize("through", LOADS)
def test_tied_weights_of_a_meta_model_stay_tied_when_loaded(through):
    source = tied()
    with torch.device("meta"):
        model = tied()
    LOADS[through](model, source.state_dict())
    assert_close(model.state_dict(), source.state_dict())
    assert is_tied(model)


@unties
@pytest.mark.parametrize("target", ["meta", torch.float64], ids=str)
def test_conversion_keeps_ties(target):
    assert is_tied(tied().to(target))


def test_moving_to_meta_leaves_the_values_with_those_who_hold_the_weight():
    layer = nn.Linear(1, 1)
    weight = layer.weight
    assert layer.to("meta").weight.is_meta and not weight.is_meta


def test_assigning_different_values_to_tied_names_keeps_both():
    model = tied()
    state = model.state_dict() | {"1.weight": torch.zeros(3, 2)}
    model.load_state_dict(state, assign=True)
    assert_close(dict(model.state_dict()), dict(state))


class Boxed(torch.Tensor):
    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

    def __init__(self, inner):
        self.inner = inner

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Boxed(parts["inner"])

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(Boxed, lambda t: t.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, Boxed, func(*args, **kwargs))


def test_converting_a_module_converts_what_a_wrapper_parameter_holds():
    layer = nn.Linear(2, 2, bias=False)
    layer.weight = nn.Parameter(Boxed(torch.ones(2, 2)))
    layer.double()
    layer(torch.ones(1, 2).double()).sum().backward()
    assert (layer.weight.dtype, layer.weight.inner.dtype, layer.weight.grad.dtype) == (torch.float64,) * 3


@pytest.mark.beyond_pytorch("it changes only the wrapper's metadata")
def test_assigning_data_changes_what_a_wrapper_holds():
    weight = nn.Parameter(Boxed(torch.ones(2)))
    weight.data = Boxed(torch.zeros(3))
    assert weight.inner.tolist() == [0, 0, 0] and isinstance(weight, nn.Parameter)


def test_a_wrapper_whose_getattr_asks_its_child_can_be_made():
    class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

    assert Wrapper(nn.Linear(2, 3)).out_features == 3


def test_a_scripted_module_has_its_own_mode_and_shares_its_weights():
    model, x = nn.Sequential(nn.Linear(2, 8), nn.Dropout()), torch.ones(2)
    scripted = torch.jit.script(model).eval()
    assert model.training and model[1].training
    nn.init.ones_(model[0].weight)
    assert_close(scripted(x), model[0](x))


def test_a_module_traced_in_eval_mode_stays_in_it():
    model, x = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()).eval(), torch.randn(8, 2)
    traced, expected = torch.jit.trace(model, x), model(x)
    model.train()
    nn.Sequential(traced).train()
    assert_close((traced(x), copy.deepcopy(traced).train()(x)), (expected, expected))


@pytest.mark.parametrize(
    "use",
    [nn.init.zeros_, nn.init.xavier_uniform_, torch.sum, lambda w: w.numel(), lambda w: w.shape, lambda w: w * 2],
)
def test_a_lazy_weight_or_buffer_refuses_use(use):
    for tensor in (nn.LazyLinear(2).weight, nn.LazyBatchNorm1d().running_mean):
        with pytest.raises((ValueError, RuntimeError)):
            use(tensor)


@pytest.mark.beyond_pytorch("the write is lost")
def test_a_lazy_weight_refuses_writes_through_data():
    with pytest.raises(ValueError, match="uninitialized"):
        nn.LazyLinear(2).weight.data.zero_()


@pytest.mark.beyond_pytorch("it cannot copy a lazy buffer")
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_lazy_layer_can_be_copied_converted_and_optimized_before_its_first_input(duplicate):
    model = duplicate(nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d())).double()
    model[0].reset_parameters()
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    model(torch.randn(4, 3, dtype=torch.float64)).sum().backward()
    optimizer.step()
    assert model[1].bias.tolist() == [-4, -4] and model[1].num_batches_tracked == 1
    assert model[1].running_var.dtype == torch.float64

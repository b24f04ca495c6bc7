"""A checkpoint brings back all of an optimizer's state."""

import copy
import io

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.optim import lr_scheduler
from torch.testing import assert_close


@pytest.mark.beyond_pytorch("it loads no state")
def test_optimizer_state_is_loaded_although_the_weights_have_gradients(tmp_path):
    model = nn.Linear(2, 1)
    trained, fresh = (torch.optim.Adam(model.parameters()) for _ in range(2))
    model(torch.ones(2)).backward()
    trained.step()
    dcp.save(get_optimizer_state_dict(model, trained), checkpoint_id=tmp_path)
    state = get_optimizer_state_dict(model, fresh)
    dcp.load(state, checkpoint_id=tmp_path)
    set_optimizer_state_dict(model, fresh, state)
    assert_close(fresh.state_dict()["state"], trained.state_dict()["state"])


@pytest.mark.beyond_pytorch("it loads only the settings that the new optimizer has")
def test_initial_rate_of_a_scheduler_comes_back_with_the_optimizer(tmp_path):
    model = nn.Linear(2, 1)
    trained, fresh = (torch.optim.SGD(model.parameters(), lr=0.5) for _ in range(2))
    lr_scheduler.StepLR(trained, 1)
    dcp.save(get_optimizer_state_dict(model, trained), checkpoint_id=tmp_path)
    state = get_optimizer_state_dict(model, fresh)
    dcp.load(state, checkpoint_id=tmp_path)
    set_optimizer_state_dict(model, fresh, state)
    assert fresh.param_groups[0].get("initial_lr") == 0.5


@pytest.mark.beyond_pytorch("it reports a missing key")
def test_training_resumes_when_one_weight_has_never_had_a_gradient(tmp_path):
    model = nn.ModuleList([nn.Linear(2, 1), nn.Linear(2, 1)])
    trained, fresh = (torch.optim.Adam(model.parameters()) for _ in range(2))
    model[0](torch.ones(2)).backward()
    trained.step()
    trained.zero_grad()
    dcp.save(get_optimizer_state_dict(model, trained), checkpoint_id=tmp_path)
    state = get_optimizer_state_dict(model, fresh)
    dcp.load(state, checkpoint_id=tmp_path)
    set_optimizer_state_dict(model, fresh, state)
    assert_close(fresh.state[model[0].weight], trained.state[model[0].weight])


@pytest.mark.beyond_pytorch("its empty step is counted")
@pytest.mark.parametrize(
    "name, options",
    [
        ("Adam", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.5}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("RMSprop", {"centered": True}),
        ("Rprop", {}),
        ("Adadelta", {}),
        ("ASGD", {}),
    ],
    ids=str,
)
def test_reading_the_state_of_a_new_optimizer_does_not_change_its_steps(name, options):
    asked = nn.Linear(2, 1)
    plain = copy.deepcopy(asked)
    for model in (asked, plain):
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.1, **options)
        if model is asked:
            get_optimizer_state_dict(model, optimizer)
        for _ in range(2):
            model(torch.ones(2)).square().backward()
            optimizer.step()
    assert_close(asked.weight, plain.weight)


def test_distributed_checkpoint_holds_a_byte_stream(tmp_path):
    dcp.save({"loader": io.BytesIO(b"position")}, checkpoint_id=tmp_path)
    state = {"loader": io.BytesIO()}
    dcp.load(state, checkpoint_id=tmp_path)
    assert state["loader"].getvalue() == b"position"


@pytest.mark.beyond_pytorch("it casts state to the dtype of the weight")
def test_float32_state_of_a_bfloat16_weight_is_loaded_unrounded():
    class Master(torch.optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {})

    w = nn.Parameter(torch.ones(1, dtype=torch.bfloat16))
    first, second = Master([w]), Master([w])
    first.state[w]["master"] = torch.tensor([1.001])
    second.load_state_dict(first.state_dict())
    assert_close(second.state[w]["master"], torch.tensor([1.001]))


class Custom(torch.optim.Optimizer):
    """Its state grows, nests, and is partly about no parameter."""

    def __init__(self, params):
        super().__init__(params, {"lr": 0.1})

    @torch.no_grad()
    def step(self, closure):
        with torch.enable_grad():
            closure()
        self.state["shared"]["calls"] = self.state["shared"].get("calls", 0) + 1
        for weight in self.param_groups[0]["params"]:
            past = self.state[weight].setdefault("past", {"grads": [], "ones": torch.ones(1, dtype=torch.float64) / 3})
            past["grads"].append(weight.grad.clone())
            weight.sub_(sum(past["grads"]) * past["ones"].item(), alpha=0.1 / self.state["shared"]["calls"])


OPTIMIZERS = {
    "custom": Custom,
    "LBFGS": lambda params: torch.optim.LBFGS(params, lr=0.1, max_iter=2),
    "damped SGD": lambda params: torch.optim.SGD(params, lr=0.1, momentum=0.9, dampening=0.5),
    "Adam without eps": lambda params: torch.optim.Adam(params, eps=0, amsgrad=True),
    "SGD with a tensor rate": lambda params: torch.optim.SGD(params, lr=torch.tensor(0.1), momentum=0.9),
}


@pytest.mark.beyond_pytorch("it loads only the state that a step with zero gradients makes")
@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("form", ["nested", "flat", "stateful"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_resumed_optimizer_takes_the_steps_of_the_saved_one(tmp_path, name, form, steps):
    def train(model, optimizer, count):
        def closure():
            optimizer.zero_grad()
            loss = (model(torch.eye(2)) - 3).square().sum()
            loss.backward()
            return loss

        for _ in range(count):
            optimizer.step(closure)

    def state_of(model, optimizer):
        return {"optim": optimizer if form == "stateful" else get_optimizer_state_dict(model, optimizer, options=options)}

    options, model = StateDictOptions(flatten_optimizer_state_dict=form == "flat"), nn.Sequential(nn.Linear(2, 2))
    optimizer = OPTIMIZERS[name](model.parameters())
    train(model, optimizer, steps)
    dcp.save(state_of(model, optimizer), checkpoint_id=tmp_path)
    twin = copy.deepcopy(model)
    fresh = OPTIMIZERS[name](twin.parameters())
    dcp.load(state := state_of(twin, fresh), checkpoint_id=tmp_path)
    if form != "stateful":
        set_optimizer_state_dict(twin, fresh, state["optim"], options=options)
    train(model, optimizer, 2)
    train(twin, fresh, 2)
    assert_close(twin.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.beyond_pytorch("it keeps the state that the optimizer has")
def test_loading_an_earlier_checkpoint_drops_state_that_came_later(tmp_path):
    model = nn.ModuleList([nn.Linear(2, 1), nn.Linear(2, 1)])
    optimizer = torch.optim.Adam([{"params": model.parameters()}, {"params": [], "lr": 0.25}])
    for layer in model:
        dcp.save(get_optimizer_state_dict(model, optimizer), checkpoint_id=tmp_path)
        layer(torch.ones(2)).backward()
        optimizer.step()
    optimizer.param_groups[1]["lr"] = 1.0
    dcp.load(state := get_optimizer_state_dict(model, optimizer), checkpoint_id=tmp_path)
    set_optimizer_state_dict(model, optimizer, state)
    assert [float(each["step"]) for each in optimizer.state.values()] == [1, 1]
    assert optimizer.param_groups[1]["lr"] == 0.25


@pytest.mark.beyond_pytorch("it goes by the position of a group")
def test_settings_follow_their_parameters_into_other_groups_or_are_refused():
    model = nn.Linear(2, 1)
    saved = torch.optim.SGD([{"params": model.weight, "lr": 0.5}, {"params": model.bias, "lr": 0.25}])
    swapped = torch.optim.SGD([{"params": model.bias}, {"params": model.weight}])
    set_optimizer_state_dict(model, swapped, get_optimizer_state_dict(model, saved))
    assert [group["lr"] for group in swapped.param_groups] == [0.25, 0.5]
    with pytest.raises(ValueError, match="in one group"):
        set_optimizer_state_dict(model, torch.optim.SGD(model.parameters()), get_optimizer_state_dict(model, saved))


@pytest.mark.beyond_pytorch("it casts state to the dtype of the weight")
@pytest.mark.parametrize(
    "name", ["Adam", "Adamax", "NAdam", "RAdam", "RMSprop", "Adagrad", "Adadelta", "ASGD", "Rprop", "SGD", "Muon"]
)
def test_a_half_model_goes_on_from_float32_state(name):
    wide = nn.Parameter(torch.ones(2, 2))
    narrow = nn.Parameter(torch.ones(2, 2, dtype=torch.bfloat16))
    first, second = (
        getattr(torch.optim, name)([w], **({"momentum": 0.9} if name == "SGD" else {})) for w in (wide, narrow)
    )
    wide.grad = torch.full((2, 2), 1.001)
    first.step()
    second.load_state_dict(first.state_dict())
    assert_close(second.state[narrow], first.state[wide], rtol=0, atol=0)
    narrow.grad = wide.grad.bfloat16()
    second.step()
    assert_close(narrow.float(), wide, rtol=0, atol=0.05)

"""What all optimizers share: groups, closures, saved state and checks."""

import copy

import pytest
from side_by_side import agrees, fails_alike, values

import pullback


def weights(lib, count=1):
    return [lib.nn.Parameter(values(lib, 2, seed=i)) for i in range(count)]


def test_groups_have_their_own_settings_which_may_change():
    def scenario(lib):
        a, b, c = weights(lib, 3)
        optimizer = lib.optim.SGD([{"params": a, "weight_decay": 1.0}, {"params": iter([b])}], lr=0.25)
        optimizer.add_param_group({"params": [c], "lr": lib.tensor(0.5)})
        optimizer.param_groups[1]["lr"] = 2.0
        (a * b * c).sum().backward()
        optimizer.step()
        return a, b, c, optimizer.state_dict()

    agrees(scenario)


def test_named_parameters_keep_their_names():
    agrees(lambda lib: lib.optim.AdamW(lib.nn.Linear(1, 1).named_parameters()).state_dict())


def test_repr_lists_each_groups_settings():
    agrees(lambda lib: repr(lib.optim.SGD([{"params": weight} for weight in weights(lib, 2)])))


def test_a_closure_runs_with_gradients_enabled_and_gives_the_result():
    def scenario(lib):
        (weight,) = weights(lib)

        def closure():
            loss = weight.square().sum()
            loss.backward()
            return loss

        with lib.no_grad():
            return lib.optim.Adam([weight]).step(closure), weight

    agrees(scenario)


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("set_to_none", [True, False])
def test_zero_grad_leaves_no_history(set_to_none):
    def scenario(lib):
        used, idle = weights(lib, 2)
        used.square().sum().backward(create_graph=True)
        lib.optim.SGD([used, idle]).zero_grad(set_to_none)
        return used.grad, idle.grad

    agrees(scenario)


def test_loaded_state_takes_the_weights_dtype_except_for_the_step_count():
    def scenario(lib):
        narrow = lib.nn.Parameter(lib.ones(2))
        narrow.grad = lib.ones(2)
        first, second = lib.optim.Adam([narrow], betas=(0.5, 0.75)), lib.optim.Adam(weights(lib))
        first.step()
        second.load_state_dict(first.state_dict())
        return second.state_dict()

    agrees(scenario)


def test_a_deep_copy_has_its_own_weights_with_their_state():
    (weight,) = weights(pullback)
    optimizer = pullback.optim.Adam([weight])
    weight.sum().backward()
    optimizer.step()
    twin = copy.deepcopy(optimizer)
    (twin_weight,) = twin.param_groups[0]["params"]
    assert twin_weight is not weight
    assert twin.state[twin_weight]["step"].item() == 1


def test_a_subclass_gets_groups_and_state():
    def scenario(lib):
        class Counting(lib.optim.Optimizer):
            def step(self):
                for group in self.param_groups:
                    for weight in group["params"]:
                        self.state[weight]["total"] = self.state[weight].get("total", 0) + group["amount"]

        first, second = (Counting(weights(lib), {"amount": amount}) for amount in (3, 100))
        first.step()
        second.load_state_dict(first.state_dict())
        second.step()
        return second.state_dict()["state"]

    agrees(scenario)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda optim, w: optim.SGD(w), "one tensor"),
        (lambda optim, w: optim.SGD([]), "empty"),
        (lambda optim, w: optim.SGD([3]), "got int"),
        (lambda optim, w: optim.SGD([w * 2]), "non-leaf"),
        (lambda optim, w: optim.SGD([{"params": {w}}]), "set"),
        (lambda optim, w: optim.SGD([{"params": w}, {"params": w}]), "more than one"),
        (lambda optim, w: optim.SGD([w], lr=-1), "lr must be at least 0, got -1"),
        (lambda optim, w: optim.SGD([w], nesterov=True), "nesterov needs momentum"),
        (lambda optim, w: optim.Adam([w], betas=(0.9, 1.0)), "betas"),
        (lambda optim, w: optim.SGD([w]).load_state_dict({"state": {}, "param_groups": []}), "sizes"),
    ],
)
def test_misuse_is_refused(misuse, message):
    fails_alike(lambda lib: misuse(lib.optim, *weights(lib)), message)


@pytest.mark.parametrize("option", ["capturable", "differentiable"])
def test_unsupported_options_say_so(option):
    with pytest.raises(NotImplementedError, match=option):
        pullback.optim.AdamW(weights(pullback), **{option: True})

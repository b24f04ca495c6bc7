"""Modes and subclasses, at both of their depths."""

import pytest
from side_by_side import agrees

import pullback as pb
from pullback.overrides import TorchFunctionMode
from pullback.utils._python_dispatch import TorchDispatchMode


class Logging:
    def __init__(self, log, label):
        self.log, self.label = log, label

    def handle(self, func, types, args=(), kwargs=None):
        self.log.append((self.label, func.__name__))
        return func(*args, **(kwargs or {}))


class FunctionLog(Logging, TorchFunctionMode):
    __torch_function__ = Logging.handle


class DispatchLog(Logging, TorchDispatchMode):
    __torch_dispatch__ = Logging.handle


@pytest.mark.parametrize("mode", [FunctionLog, DispatchLog])
def test_modes_nest_from_the_inside_out_and_end_with_their_block(mode):
    x, log = pb.ones(2), []
    with mode(log, "outer"), mode(log, "inner"):
        y = x + 1
    assert (y * 2).tolist() == [4, 4]
    assert log == [("inner", "add"), ("outer", "add")]


@pytest.mark.parametrize("draw", [pb.bernoulli, lambda x: pb.normal(x, 2.0)])
def test_a_dispatch_mode_can_call_ops_that_take_text_or_got_a_number_for_a_tensor(draw):
    x = pb.rand(5)
    pb.manual_seed(0)
    expected = draw(x)
    pb.manual_seed(0)
    with DispatchLog([], "dispatch"):
        assert pb.equal(draw(x), expected)


def test_only_the_dispatch_mode_sees_the_backward_pass():
    x, log = pb.ones(2, requires_grad=True), []
    loss = x.sin().sum()
    with FunctionLog(log, "function"), DispatchLog(log, "dispatch"):
        loss.backward()
    assert [name for label, name in log if label == "function"] == ["backward"]
    assert ("dispatch", "cos") in log
    pb.testing.assert_close(x.grad, x.cos())


def test_a_whole_training_step_passes_through_a_dispatch_mode_unchanged():
    def step():
        pb.manual_seed(0)
        model = pb.nn.Sequential(
            pb.nn.Embedding(5, 4), pb.nn.LayerNorm(4), pb.nn.Dropout(), pb.nn.Linear(4, 4), pb.nn.GELU()
        )
        q, k = model(pb.randint(5, (2, 3))).split(2, -1)
        mixed = pb.nn.functional.scaled_dot_product_attention(q, k, k, is_causal=True)
        loss = pb.nn.functional.cross_entropy(mixed.flatten(0, 1)[1:], pb.arange(5) % 2) + q.max(0).values.var()
        loss.backward()
        pb.optim.AdamW(model.parameters()).step()
        return loss.item(), [p.tolist() for p in model.parameters()]

    with DispatchLog([], "dispatch"):
        logged = step()
    assert logged == step()


def test_a_dispatch_mode_can_replace_an_op():
    class AddMultiplies(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return (pb.ops.aten.mul.Tensor if func is pb.ops.aten.add.Tensor else func)(*args, **kwargs)

    with AddMultiplies():
        assert (pb.full((1,), 3) + 4).item() == 12


def test_any_class_can_override_a_function_and_subclasses_go_first():
    class Base:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return NotImplemented if func is pb.mul else cls.__name__

    class Derived(Base):
        pass

    assert pb.cat([pb.ones(1), Base(), Derived()]) == "Derived"
    with pytest.raises(TypeError, match="no implementation found for 'mul'"):
        pb.mul(pb.ones(1), Base())


def test_a_subclass_is_kept_by_methods_operators_and_subscripts():
    class Tagged(pb.Tensor):
        pass

    x = Tagged([[1.0, 2.0]])
    assert {type(y) for y in (x + 1, 2 * x, x[0], x.double(), x.T, x.max(1).values, *x.unbind())} == {Tagged}


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"])
def test_a_subclass_sees_a_loss_as_one_call_of_the_public_function(name):
    def scenario(lib):
        class Seen(lib.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return func is getattr(lib.nn.functional, name), len(args), kwargs["reduction"]

        return getattr(lib.nn.functional, name)(lib.ones(2), lib.ones(2).as_subclass(Seen), reduction="sum")

    agrees(scenario)

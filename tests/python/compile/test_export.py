"""Exported programs: what they keep, and what they refuse."""

import io
from collections import namedtuple
from dataclasses import dataclass

import pytest

import pullback
import pullback.nn.functional as F
from pullback import nn
from pullback.export import Dim, export, load, save
from pullback.testing import assert_close
from pullback.utils import _pytree

Pair = namedtuple("Pair", "first second")


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.token, self.position = nn.Embedding(11, 8), nn.Embedding(20, 8)
        self.norm, self.qkv, self.head = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 11, bias=False)
        self.head.weight = self.token.weight
        self.register_buffer("calls", pullback.zeros(()))
        self.register_buffer("angles", pullback.randn(20, 4))

    def forward(self, tokens, targets):
        batch, length = tokens.shape
        x = self.token(tokens) + self.position(pullback.arange(length))
        q, k, v = (t.view(batch, length, 2, -1).transpose(1, 2) for t in self.qkv(self.norm(x)).split(8, dim=2))
        q = q * self.angles[:length].cos() + pullback.cat(q.chunk(2, -1)[::-1], -1)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(batch, length, -1)
        with pullback.no_grad():
            self.calls += batch
        logits = self.head(F.dropout(x, 0.1, self.training))
        return F.cross_entropy(logits.view(batch * length, -1), targets.flatten()), logits[:, -1] / x.mean(1).norm()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize("wrap", [lambda module: module, pullback.compile])
def test_a_saved_transformer_trains_as_the_original_at_every_size(wrap, tmp_path):
    model = Transformer()
    sizes = {0: Dim("batch"), 1: Dim("length")}
    example = pullback.randint(11, (2, 3, 5)).unbind()
    save(export(model, example, dynamic_shapes={"tokens": sizes, "targets": sizes}), tmp_path / "file")
    loaded = wrap(load(tmp_path / "file").module())
    for batch in range(1, 10):
        for length in range(1, 20):
            outcomes = []
            for module in (model, loaded):
                pullback.manual_seed(length)
                results = module(*pullback.randint(11, (2, batch, length)))
                grads = pullback.autograd.grad(results[0] + results[1].sum(), dict(module.named_parameters()))
                outcomes.append((results, grads, module.calls))
            assert_close(*outcomes, rtol=1e-4, atol=1e-4)


def test_a_branch_on_a_size_becomes_a_condition():
    module = Function(lambda x: x * 2 if x.shape[0] > 4 else x)
    loaded = export(module, pullback.ones(6), dynamic_shapes=[{0: Dim("n")}]).module()
    assert loaded(pullback.ones(5)).tolist() == [2] * 5
    with pytest.raises(RuntimeError, match="4 < n"):
        loaded(pullback.ones(3))


def test_an_automatic_size_may_be_fixed():
    loaded = export(Function(lambda x: x / len(x)), pullback.ones(4, 3), dynamic_shapes=[[Dim.AUTO, Dim.AUTO]]).module()
    assert loaded(pullback.ones(4, 1)).tolist() == [[0.25]] * 4
    with pytest.raises(RuntimeError, match="input0_axis0 == 4"):
        loaded(pullback.ones(5, 3))


class Double(pullback.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


def hooked(x):
    y = x + 1
    y.register_hook(print)
    return y


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x if x.sum() > 0 else -x, "reads the value"),
        (lambda x: x[x > 0], "reads the value"),
        (lambda x: pullback.tensor(x.tolist()), "being exported"),
        (Double.apply, "DoubleBackward"),
        (hooked, "gradient hook"),
        (lambda x: x / len(x), "'n' is dynamic, but the code works only if it is 4"),
        (lambda x: (x, range(2)), "returns a range"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(function, reason):
    with pytest.raises(RuntimeError, match=reason):
        export(Function(function), pullback.ones(4), dynamic_shapes=[{0: Dim("n")}])


def test_a_module_that_keeps_a_result_is_refused_and_left_usable():
    class Remembers(nn.Module):
        def forward(self, x):
            self.last = x * 2
            return self.last

    module = Remembers()
    module(pullback.ones(2))
    with pytest.raises(NotImplementedError, match="'last'"):
        export(module, pullback.ones(2))
    assert module.last.tolist() == [2, 2]


def module_of(forward, **attributes):
    module = type("Custom", (nn.Module,), {"forward": forward})()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def test_the_structure_of_arguments_and_results_survives_saving(tmp_path):
    a, b = pullback.randn(2, 3)
    module = module_of(lambda _, a, b, gain: {"difference": (a - b) * gain, "rest": [None, a + b]})
    save(export(module, (), {"a": a, "b": b, "gain": 2}), tmp_path / "program")
    loaded = load(tmp_path / "program").module()
    assert_close(loaded(gain=2, b=b, a=a), module(a, b, 2))
    with pytest.raises(ValueError, match=r"\['fixed', 2\] where this call has \['fixed', 3\]"):
        loaded(a=a, b=b, gain=3)


def test_a_write_reaches_an_input_with_other_strides():
    x = pullback.zeros(3, 2).t()
    export(module_of(lambda _, x: x.add_(1) * 2), (pullback.zeros(2, 3),)).module()(x)
    assert x.sum() == 6


def test_the_state_has_the_keys_of_the_original():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model.register_buffer("scratch", pullback.ones(1), persistent=False)
    assert export(model, (pullback.ones(2),)).state_dict.keys() == model.state_dict().keys()


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda _, x: pullback.tensor([0.0]).add_(x.sum()), "would do so in every call"),
        (lambda _, x: x + pullback.rand(2, generator=pullback.Generator()), "other than the default"),
        (lambda self, x: x + self.cache.setdefault("k", pullback.arange(2.0)), "assigns a tensor to 'k'"),
    ],
)
def test_hidden_state_is_refused_and_the_module_stays_usable(forward, cause):
    module = module_of(forward, cache={})
    with pytest.raises(NotImplementedError, match=cause):
        export(module, (pullback.ones(2),))
    assert module(pullback.ones(2)).isfinite().all()


def test_a_saved_program_keeps_to_the_bounds_of_its_sizes(tmp_path):
    sizes = [{0: Dim("batch", min=3, max=8)}]
    save(export(nn.Linear(3, 2), pullback.ones(4, 3), dynamic_shapes=sizes), tmp_path / "program")
    module = load(tmp_path / "program").module()
    assert [len(module(pullback.ones(rows, 3))) for rows in (3, 8)] == [3, 8]
    for rows in (2, 9):
        with pytest.raises(RuntimeError, match=r"exported for sizes with .*batch"):
            module(pullback.ones(rows, 3))
    with pytest.raises(ValueError, match="outside its bounds"):
        export(nn.Linear(3, 2), pullback.ones(9, 3), dynamic_shapes=sizes)


def test_code_that_reads_values_unless_it_is_compiling_can_be_exported():
    module = Function(lambda x: x if not pullback.compiler.is_compiling() and (x == 0).all() else x * 2)
    assert export(module, pullback.ones(2)).module()(pullback.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("training", [False, True])
def test_a_saved_program_accepts_only_the_mode_that_it_was_exported_in(training, tmp_path):
    save(export(nn.Dropout().train(training), pullback.ones(4)), tmp_path / "program")
    module = load(tmp_path / "program").module()
    assert module.training == training and module.train(training) is module
    with pytest.raises(NotImplementedError, match="cannot change the mode"):
        nn.Sequential(module).train(not training)


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(2)])
def test_a_program_of_unknown_mode_refuses_eval_if_it_acts_as_in_training(layer):
    training, evaluating = (export(layer.train(mode), pullback.ones(3, 2)) for mode in (True, False))
    training._native.signature = evaluating._native.signature = ""
    evaluating.module().eval()
    with pytest.raises(NotImplementedError, match="cannot change the mode"):
        training.module().eval()


def test_a_damaged_weight_is_noticed(tmp_path):
    path = tmp_path / "program.pt2"
    pullback.export.save(pullback.export.export(pullback.nn.Linear(2, 2), (pullback.ones(2),)), path)
    contents = bytearray(path.read_bytes())
    contents[-2] ^= 1
    path.write_bytes(contents)
    with pytest.raises(OSError, match="damaged"):
        pullback.export.load(path)


def test_a_loaded_program_shows_shapes_and_module_paths():
    model, file, extra = nn.Sequential(nn.Sequential(nn.Linear(3, 2)), nn.ReLU()), io.BytesIO(), {}
    save(export(model, pullback.ones(4, 3), dynamic_shapes=[{0: Dim("batch")}]), file, extra_files={"note": "é"})
    program = load(io.BytesIO(file.getvalue()), extra_files=extra)
    assert extra == {"note": "é"}
    assert str(program).splitlines() == [
        "input v0: float32[batch, 3]",
        "stored v1: float32[2, 3]  # 0.0.weight",
        "stored v2: float32[2]  # 0.0.bias",
        "v3: float32[batch, 2] = linear(v0, v1, v2, transposed=true)  # 0.0",
        "v4: float32[batch, 2] = relu(v3)  # 1",
        "return v4",
    ]
    *_, linear, relu, output = program.graph.nodes
    assert (relu.op, relu.target, relu.args, output.args) == (
        "call_function",
        "aten.relu.default",
        (linear,),
        ((relu,),),
    )
    assert str(linear.meta["val"].shape) == "(batch, 2)" and program.graph_module.print_readable(False) == str(program)
    stack = [(path, kind.rpartition(".")[2]) for path, kind in linear.meta["nn_module_stack"].values()]
    assert stack == [("", "Sequential"), ("0", "Sequential"), ("0.0", "Linear")]
    assert [name for name, _ in program.named_parameters()] == ["0.0.weight", "0.0.bias"]


def test_a_compiled_module_and_one_from_inference_mode_are_exported():
    with pullback.inference_mode():
        frozen = nn.Linear(2, 2)
    for model in (pullback.compile(nn.Linear(2, 2)), frozen):
        x = pullback.randn(3, 2)
        program = export(model, x)
        with pullback.no_grad():
            assert_close(program.module()(x), model(x))


@dataclass
class Box:
    tensor: pullback.Tensor
    label: str


class RegisteredBox(Box):
    pass


_pytree.register_pytree_node(
    RegisteredBox, lambda box: ([box.tensor], box.label), lambda tensors, label: RegisteredBox(*tensors, label)
)


def test_registered_classes_and_named_tuples_survive_saving(tmp_path):
    module = Function(lambda box: (RegisteredBox(box.tensor * 2, "out"), Pair(box.tensor, 3)))
    save(export(module, (RegisteredBox(pullback.ones(2), "in"),), dynamic_shapes=[[{0: Dim("n")}]]), tmp_path / "file")
    box, pair = load(tmp_path / "file").module()(RegisteredBox(pullback.ones(3), "in"))
    assert (type(box), box.label, box.tensor.tolist(), pair.second) == (RegisteredBox, "out", [2, 2, 2], 3)


def test_an_object_that_hides_tensors_is_refused():
    with pytest.raises(NotImplementedError, match=r"an argument is a Box.*register_pytree_node"):
        export(Function(lambda box: box.tensor), (Box(pullback.ones(2), ""),))
    with pytest.raises(NotImplementedError, match=r"returns a Box.*register_pytree_node"):
        export(Function(lambda x: Box(x, "")), pullback.ones(2))


def test_sizes_that_broadcast_in_the_example_must_stay_equal():
    module = Function(lambda a, b: (a + b).view(-1, 1))
    loaded = export(module, (pullback.ones(3), pullback.ones(3)), dynamic_shapes=[[Dim.AUTO], [Dim.AUTO]]).module()
    with pytest.raises(RuntimeError, match="was exported for sizes with"):
        loaded(pullback.ones(1), pullback.ones(4))


def test_a_size_of_one_never_reads_beyond_its_tensor():
    loaded = export(Function(lambda x: x[:2] + x[1]), pullback.ones(3), dynamic_shapes=[[Dim("n")]]).module()
    with pytest.raises(IndexError, match="out of bounds"):
        loaded(pullback.ones(1))


def test_a_size_of_one_is_accepted_within_an_expression():
    module = Function(lambda x: x.reshape(x.shape[0] * (x.shape[1] // 4), 4) + x[0, :4])
    loaded = export(module, pullback.ones(3, 4), dynamic_shapes=[[Dim("rows"), Dim.AUTO]]).module()
    assert loaded(pullback.ones(1, 4)).tolist() == [[2] * 4]


def test_a_reshape_puts_no_condition_on_sizes():
    module = Function(lambda x: x.t()[..., None].reshape(4, 1, -1))
    loaded = export(module, pullback.ones(3, 4), dynamic_shapes=[{0: Dim("n")}]).module()
    for x in (pullback.randn(rows, 4) for rows in (1, 2, 4)):
        assert_close(loaded(x), module(x))


def test_the_number_in_a_constant_may_be_read_but_not_that_in_a_buffer():
    module = module_of(lambda self, x: x * self.gain[0].item(), gain=pullback.tensor([3.0]))
    assert export(module, pullback.ones(1)).module()(pullback.ones(1)).tolist() == [3]
    module.register_buffer("gain", vars(module).pop("gain"))
    with pytest.raises(NotImplementedError, match="reads the value"):
        export(module, pullback.ones(1))

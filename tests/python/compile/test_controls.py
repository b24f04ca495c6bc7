"""Graph breaks, recompilation, explanations and the forms in which compiled things are used."""

import copy
import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import pullback
from pullback import nn
from pullback.testing import assert_close


def test_explain_names_breaks_and_recompilations_with_their_lines():
    def function(x):
        scale = x.sum().item()
        return (x * scale).sin().cos()

    line = f"{__file__}:{inspect.getsourcelines(function)[1] + 1}"
    explained = pullback.explain(function)
    x = pullback.ones(4, requires_grad=True)
    first = explained(x)
    assert first.graph_count == 2 and first.break_reasons[0].startswith(line)
    assert [graph.is_backward for graph in first.graphs] == [False, False, True] and x.grad is None
    assert first.saved_bytes == 16 and "recomputed" in first.summary()
    assert "after fuse\nloop over [4]" in str(first) and "style=filled" in first.to_dot()
    assert not any(graph.recompilation for graph in explained(x).graphs)
    assert "sizes" in explained(pullback.ones(5, requires_grad=True)).graphs[0].recompilation
    assert "float64" in explained(x.double()).graphs[0].recompilation
    with pytest.raises(RuntimeError, match=line):
        pullback.compile(function, fullgraph=True)(x)


def test_a_mistyped_back_end_is_refused():
    with pytest.raises(RuntimeError, match="invalid backend 'indctor'"):
        pullback.compile(pullback.sin, backend="indctor")


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (pullback._dynamo.config, "capture_scalar_outputs"),
        (pullback._inductor.config, "max_autotune"),
        (pullback._inductor.config.cpp, "dynamic_threads"),
        (pullback._functorch.config, "activation_memory_budget"),
    ],
)
def test_a_mistyped_setting_is_refused(config, name, monkeypatch):
    monkeypatch.setattr(config, name, 1)
    with pytest.raises(AttributeError, match=f"did you mean {name}"):
        setattr(config, name[:-1], 1)


@pytest.mark.parametrize("dtype", [pullback.float32, pullback.float64], ids=str)
def test_a_norm_is_one_loop_and_an_activation_an_epilogue(dtype):
    def function(x, w):
        return ((x * (x.abs().mean(-1, keepdim=True) + 1).rsqrt()) @ w).relu()

    x, w = pullback.randn(6, 8, dtype=dtype), pullback.randn(8, 4, dtype=dtype)
    pullback.testing.assert_close(pullback.compile(function)(x, w), function(x, w))
    (graph,) = pullback.explain(function)(x, w).graphs
    steps = [line for line in dict(graph.stages)["fuse"].splitlines() if " over " in line]
    assert steps == ["loop over [6, 8]", "epilogue over [6, 4]"]


def test_a_disabled_function_runs_eagerly():
    probe = pullback.compiler.disable(lambda x: x + pullback.compiler.is_compiling())
    assert pullback.compile(lambda x: probe(x * 2) + 1)(pullback.ones(())).item() == 3
    with pytest.raises(RuntimeError, match="disabled"):
        pullback.compile(probe, fullgraph=True)(pullback.ones(()))


def test_memory_shared_with_numpy_is_read_and_written_in_order():
    def function(array):
        x = pullback.from_numpy(array)
        before = x.clone()
        array[0] = 5
        x.mul_(2)
        return before.tolist()[:2], float(array[0])

    for size in (2, 1 << 20):
        assert pullback.compile(function)(np.ones(size)) == ([1, 1], 10)


def test_endless_new_traces_fall_back_with_one_warning():
    def function(x, count):
        for _ in range(count):
            x = x.cumsum(0)
        return x, pullback.compiler.is_compiling()

    fast = pullback.compile(function)
    with pytest.warns(UserWarning, match="runs eagerly from now on") as caught:
        captured = [fast(pullback.ones(1), count)[1] for count in range(300)]
    assert len(caught) == 1 and captured[0] and not captured[-1]


def test_a_stance_works_as_a_call_and_as_a_decorator():
    fast = pullback.compile(pullback.compiler.is_compiling)
    assert not pullback.compiler.set_stance("force_eager")(fast)() and fast()
    pullback.compiler.set_stance("force_eager")
    assert not fast()
    pullback.compiler.set_stance("default")
    assert fast()


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(pullback.tensor(2.0))

    def forward(self, x):
        return x * self.weight + pullback.compiler.is_compiling()


def compiled_in_place(module):
    module.compile()
    return module


@pytest.mark.parametrize("make", [pullback.compile, compiled_in_place])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copy_of_a_compiled_module_is_compiled_and_has_its_own_weights(make, duplicate):
    fast = make(Scale()).eval().double()
    other = duplicate(fast)
    other.weight.data.fill_(5)
    assert [module(pullback.ones(())).item() for module in (fast, other)] == [3, 6]


def test_methods_and_transforms():
    class Model(nn.Module):
        @pullback.compile
        def forward(self, x):
            return x.sin().sum()

    x = pullback.randn(3, 2)
    assert_close(pullback.vmap(pullback.func.grad(Model()))(x), x.cos())
    assert_close(pullback.func.jvp(Model(), (x,), (x,))[1], (x * x.cos()).sum())


def test_the_disk_cache_serves_a_second_process_and_survives_damage(tmp_path):
    program = "import pullback as p; print(p.compile(lambda x: (x * 2 + 1).sum())(p.ones(9)).item())"

    def run():
        environment = os.environ | {"PULLBACK_CACHE_DIR": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", program], env=environment, check=True, capture_output=True).stdout

    assert run() == b"27.0\n"
    (entry,) = tmp_path.glob("kernels/*")
    stored, inode = entry.read_bytes(), entry.stat().st_ino
    assert run() == b"27.0\n" and entry.stat().st_ino == inode
    entry.write_bytes(stored[:-100] + bytes(100))
    assert run() == b"27.0\n" and entry.read_bytes() == stored


def test_a_copy_of_a_disabled_module_uses_its_own_weights():
    twin = copy.deepcopy(pullback.compiler.disable(pullback.nn.Linear(1, 1)))
    for parameter in twin.parameters():
        pullback.nn.init.ones_(parameter)
    assert twin(pullback.ones(1)).item() == 2


def test_a_disabled_class_stays_a_class_and_runs_eagerly():
    @pullback.compiler.disable
    class Probe(pullback.nn.Module):
        def forward(self, x):
            return x + pullback.compiler.is_compiling()

    probe = Probe()
    assert isinstance(probe, Probe)
    assert pullback.compile(lambda x: probe(x) * 2)(pullback.ones(1)).item() == 2


def test_a_module_is_not_compiled_with_disable():
    module = pullback.nn.Identity()
    module.forward = pullback.compiler.is_compiling
    module.compile(disable=True)
    assert not module()


def test_a_disabled_module_keeps_the_signature_of_its_forward():
    module = pullback.compiler.disable(nn.Bilinear(1, 1, 1))
    for each in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert list(inspect.signature(each.forward).parameters) == ["input1", "input2"]

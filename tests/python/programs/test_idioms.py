"""What scripts and libraries ask of `torch` apart from computing."""

import subprocess
import sys
import textwrap

import pytest
from side_by_side import agrees, seeded, values

import pullback
from pullback._compat import functorch, unsupported


def run(tmp_path, source):
    (tmp_path / "program.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pullback", "run", "program.py"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)


def test_a_program_sees_the_version_of_the_api_and_older_import_paths(tmp_path):
    done = run(
        tmp_path,
        """
        import importlib.metadata, importlib.util
        assert importlib.util.find_spec("torch") and importlib.util.find_spec("functorch")
        import functorch, torch, torch.onnx, torch.backends.cudnn
        from torch.distributed._composable.fsdp import fully_shard
        from torch.nn.attention.flex_attention import BlockMask
        assert importlib.metadata.version("torch") == torch.__version__ and torch.__version__.startswith("2.13.0+")
        assert "2.9" < torch.__version__ < (2, 14) and functorch.vmap is torch.vmap
        assert fully_shard is torch.distributed.fsdp.fully_shard
        torch.ones(1).absent
        """,
    )
    assert "no attribute 'absent'\nNote: this is Pullback" in done.stderr


@pytest.mark.parametrize("module", ["", ".nn", ".nn.functional", ".optim.lr_scheduler", ".utils.data", ".cuda"])
def test_a_missing_name_says_where_the_coverage_is_listed(module):
    with pytest.raises(AttributeError, match=r"this is Pullback.*docs/coverage.md"):
        eval(f"pullback{module}.absent")
    with pytest.raises(ImportError, match=r"this is Pullback.*docs/coverage.md"):
        exec(f"from pullback{module} import absent")


def test_unsupported_names_exist_and_raise_when_used():
    for module, names in unsupported.NAMES.items():
        for name in names.split():
            stand_in = eval(".".join(filter(None, ("pullback", module, name))))
            assert isinstance(stand_in, unsupported.Unsupported), f"{name} is supported, and should leave the list"
            with pytest.raises(NotImplementedError, match=f"{name} is not supported"):
                stand_in()
    with pytest.raises(TypeError, match="unsupported_dtype"):
        pullback.zeros(1, dtype=pullback.complex32)
    agrees(lambda lib: [(f.max, f.tiny, f.eps) for f in map(lib.finfo, (lib.float8_e4m3fn, lib.float8_e5m2))])


def test_importing_the_package_leaves_the_slow_modules_out():
    slow = {"numpy", "multiprocessing", "zipfile", "pullback.distributed", "pullback.utils.data"}
    slow |= {"huggingface_hub", "jinja2", "onnx", "scipy", "pullback.distributions", "pullback.onnx"}
    source = "import sys; before = set(sys.modules); import pullback; print(*set(sys.modules) - before)"
    assert not slow & set(subprocess.check_output([sys.executable, "-c", source], text=True).split())


def test_a_grad_scaler_skips_overflows_and_adapts():
    def scenario(lib):
        weight = lib.nn.Parameter(values(lib, 2))
        optimizer, scaler = lib.optim.SGD([weight], 0.1), lib.amp.GradScaler("cpu", 4.0, growth_interval=2)
        seen = []
        for factor in (1, 2, float("inf"), 3):
            optimizer.zero_grad()
            scaler.scale((weight * factor).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            seen.append((weight.detach().clone(), scaler.state_dict()))
        return seen

    agrees(scenario)


def test_a_custom_op_has_a_name_and_a_derivative():
    def scenario(lib):
        op = lib.library.custom_op(
            "mine::scale", lambda x, by: x * by, mutates_args=(), schema="(Tensor x, float by) -> Tensor"
        )
        op.register_autograd(
            lambda ctx, grad: (grad * ctx.by * 10, None),
            setup_context=lambda ctx, inputs, output: setattr(ctx, "by", inputs[1]),
        )
        x = values(lib, 3).requires_grad_()
        result = lib.ops.mine.scale(x, 2.0)
        return result, lib.autograd.grad(result.sum(), x)

    agrees(scenario)


def test_foreach_functions_and_clipping_by_a_known_norm():
    def scenario(lib):
        tensors, others = [values(lib, 2), values(lib, 3)], [values(lib, 2, seed=1), values(lib, 3, seed=1)]
        lib._foreach_add_(tensors, others, alpha=2)
        lib._foreach_addcmul_(tensors, others, others, [0.5, 3])
        weight = values(lib, 3).requires_grad_()
        weight.grad = tensors[1].clone()
        lib.nn.utils.clip_grads_with_norm_(weight, 0.1, lib.nn.utils.get_total_norm(tensors))
        return tensors, lib._foreach_mul(tensors, 2.0), lib._foreach_norm(tensors, 1), weight.grad

    agrees(scenario)


def test_downloaded_weights_are_checked_and_cached(tmp_path):
    source = tmp_path / "net-00000000.pth"
    pullback.save({"w": pullback.ones(2)}, source)
    with pytest.raises(RuntimeError, match="invalid hash"):
        pullback.hub.load_state_dict_from_url(source.as_uri(), tmp_path / "cache", check_hash=True)
    assert not any((tmp_path / "cache").iterdir())
    pullback.hub.load_state_dict_from_url(source.as_uri(), tmp_path / "cache")
    source.unlink()
    assert pullback.hub.load_state_dict_from_url(source.as_uri(), tmp_path / "cache")["w"].tolist() == [1, 1]


def test_functorch_makes_a_module_a_function():
    model, x = seeded(pullback, pullback.nn.Linear(3, 2)), values(pullback, 4, 3)
    function, (weight, bias) = functorch.make_functional(model)
    assert function((2 * weight, 2 * bias), x).allclose(2 * model(x))

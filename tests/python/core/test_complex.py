"""Complex tensors beyond single ops: numbers, views, autograd's convention, optimizers, text and files."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest
import torch
from side_by_side import agrees, fails_alike, values

import pullback
from pullback.autograd import gradcheck
from pullback.utils.checkpoint import CheckpointError, checkpoint


def numbers(lib, *shape, seed=0):
    return lib.complex(values(lib, *shape, seed=seed), values(lib, *shape, seed=seed + 100))


DTYPES = ("bool", "int32", "bfloat16", "float32", "float64", "complex64", "complex128")


@pytest.mark.parametrize(("first", "second"), list(itertools.product(DTYPES, DTYPES[-2:])))
def test_promotion(first, second):
    def scenario(lib):
        a, b = (lib.ones(2, dtype=getattr(lib, name)) for name in (first, second))
        results = (a * b, a[0] * b, a * b[0], a[0] * b[0], a * 1j, a[0] + 1j, lib.cat([a, b]), b * 2.5)
        return [str(result.dtype) for result in results]

    agrees(scenario)


def test_python_numbers_go_in_and_come_out():
    def scenario(lib):
        z = lib.tensor([1, 2.5, 3 - 1j], dtype=complex)
        z[0] = 2j
        made = [lib.full((2,), 1j), lib.tensor([np.complex64(1j)]), z.add(z, alpha=1j), z.clone().fill_(1 + 1j)]
        made += [lib.linspace(1j, 2, 5), lib.constant_pad_nd(z, (1, 1), 1j), 2j**z, z**2j, 1j / z]
        return [made, z.tolist(), z[2].item(), complex(z[2]), float(z[1]), bool(z[0]), lib.finfo(lib.cfloat).eps]

    agrees(scenario)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib: lib.ones(2).mul_(1j), "can't be cast"),
        (lambda lib: lib.ones(2).fill_(1j), "without overflow"),
        (lambda lib: lib.ones(2).add(lib.ones(2), alpha=1j), "complex number"),
        (lambda lib: float(lib.tensor(1j)), "without overflow"),
        (lambda lib: lib.ones(2).imag, "non-complex"),
        (lambda lib: lib.view_as_complex(lib.ones(2, 3)[:, 1:]), "even"),
        (lambda lib: lib.view_as_complex(lib.ones(2, 2).t()), "last stride"),
        (lambda lib: lib.tensor(1j, requires_grad=True).exp().backward(), "real scalar outputs"),
        (lambda lib: lib.func.jacrev(lib.sin)(lib.tensor([1j])), "real inputs"),
    ],
)
def test_an_imaginary_part_is_never_dropped_silently(scenario, message):
    fails_alike(scenario, message)


def writes_through_parts(lib, z, x):
    y = z * 1
    parts, row = lib.view_as_real(y), y[1]
    y.real[0] = x.sin()
    y.imag.mul_(x)
    row.mul_(1j)
    pairs = x.repeat(2)
    lib.view_as_complex(pairs.view(3, 2))[1:].mul_(z[0, :2])
    return y, parts, row, pairs


def test_writes_through_views_of_another_dtype_reach_every_history():
    def scenario(lib, wrap=lambda function: function):
        inputs = numbers(lib, 2, 3).requires_grad_(), values(lib, 3).requires_grad_()
        results = wrap(writes_through_parts)(lib, *inputs)
        return results, lib.autograd.grad(sum((each + 1).abs().sum() for each in results), inputs)

    agrees(scenario)
    agrees(lambda lib: scenario(lib, pullback.compile) if lib is pullback else scenario(lib))
    inputs = numbers(pullback, 2, 3).requires_grad_(), values(pullback, 3).requires_grad_()
    assert gradcheck(lambda *both: writes_through_parts(pullback, *both), inputs, check_forward_ad=True)

    def loss(lib):
        return lambda *both: sum((each + 1).abs().sum() for each in writes_through_parts(lib, *both))

    agrees(lambda lib: lib.func.grad(loss(lib), (0, 1))(numbers(lib, 2, 3), values(lib, 3)))


def test_a_rotation_by_complex_numbers_compiles_into_one_graph():
    def rotated(x, angles):
        pairs = pullback.view_as_complex((x * 2).view(4, 3, 2))
        return pullback.view_as_real(pairs * pullback.polar(pullback.ones_like(angles), angles)).flatten(1).tanh()

    x, angles = values(pullback, 4, 6), values(pullback, 3)
    pullback.testing.assert_close(pullback.compile(rotated, fullgraph=True)(x, angles), rotated(x, angles))


def test_recomputing_from_a_copy_that_starts_with_an_imaginary_part():
    def gradient(wrap):
        z, weight = numbers(pullback, 4), values(pullback, 3).requires_grad_()
        result = wrap(lambda z: (z[1:].exp().real * z.imag[:3].exp() * weight).sum())(z)
        z.zero_()
        return pullback.autograd.grad(result, weight)

    pullback.testing.assert_close(gradient(pullback.compile(activation_memory_budget=0)), gradient(lambda f: f))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"weight_decay": 0.1}) for name in ("AdamW", "Adadelta", "Adamax", "ASGD", "NAdam", "RAdam")),
        ("Adam", {"amsgrad": True}),
        ("SGD", {"momentum": 0.9}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
        ("Adagrad", {"initial_accumulator_value": 0.5}),
        ("Rprop", {}),
        ("LBFGS", {"max_iter": 2, "lr": 0.1}),
    ],
)
def test_optimizers_treat_each_part_as_a_weight(name, options):
    def scenario(lib):
        weights = [numbers(lib, 3, 2).requires_grad_(), values(lib, 2).requires_grad_()]
        optimizer = getattr(lib.optim, name)(weights, **options)

        def closure():
            optimizer.zero_grad()
            loss = (weights[0].sin() * weights[1] - 1j).abs().square().sum()
            loss.backward()
            lib.nn.utils.clip_grad_norm_(weights, 5)
            return loss

        for _ in range(3):
            optimizer.step(closure)
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        return [weight.detach().numpy() for weight in weights]

    for ours, theirs in zip(scenario(pullback), scenario(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_a_module_converts_to_complex():
    def scenario(lib):
        layer = lib.nn.Linear(3, 2).to(lib.cdouble)
        layer.load_state_dict({"weight": numbers(lib, 2, 3), "bias": numbers(lib, 2)})
        return layer(numbers(lib, 4, 3)), str(layer.float().weight.dtype), str(layer.to(lib.cfloat).weight.dtype)

    agrees(scenario)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 9), (40, 40)])
@pytest.mark.parametrize("scale", [1, 1e-6, 100])
def test_text(shape, scale):
    agrees(lambda lib: [repr(z) for z in (numbers(lib, *shape) * scale, numbers(lib, *shape).cfloat())])


def test_text_of_whole_and_special_numbers():
    agrees(lambda lib: repr(lib.tensor([1, -20j, complex("inf"), complex(0, float("nan")), complex(0, -0.0)])))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_numpy_and_dlpack_share_the_memory(dtype):
    array = np.arange(6, dtype=dtype).reshape(2, 3).T * 1j
    tensor = pullback.from_numpy(array)
    for view in (tensor.numpy(), np.from_dlpack(tensor), pullback.from_dlpack(array).numpy()):
        assert view.dtype == dtype
        assert np.shares_memory(view, array)
        np.testing.assert_array_equal(view, array)


@pytest.mark.parametrize(("writer", "reader"), [(pullback, torch), (torch, pullback), (pullback, pullback)])
def test_files_pass_between_the_libraries(writer, reader):
    z = numbers(writer, 2, 3)
    saved = [z, z.cfloat().t(), z.conj(), z.mH, z.clone().conj().imag]
    file = io.BytesIO()
    writer.save(saved, file)
    file.seek(0)
    for loaded, original in zip(reader.load(file), saved, strict=True):
        assert (str(loaded.dtype), loaded.tolist()) == (str(original.dtype), original.tolist())


def test_a_tensor_is_saved_together_with_its_parts():
    z = numbers(pullback, 3)
    for loaded in (pickle.loads(pickle.dumps([z, z.imag])), copy.deepcopy([z, z.imag])):
        assert [each.tolist() for each in loaded] == [z.tolist(), z.imag.tolist()]


def test_an_exported_program_keeps_complex_weights_and_numbers(tmp_path):
    class Model(pullback.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = pullback.nn.Parameter(numbers(pullback, 3))

        def forward(self, z):
            return (z * self.weight + 2j).imag + pullback.full((3,), 1j).abs()

    z = numbers(pullback, 2, 3)
    pullback.export.save(pullback.export.export(Model(), (z,)), tmp_path / "model.pt2")
    pullback.testing.assert_close(pullback.export.load(tmp_path / "model.pt2").module()(z), Model()(z))


def test_random_parts_share_the_variance():
    pullback.manual_seed(0)
    parts = pullback.view_as_real(pullback.randn(20_000, dtype=pullback.cfloat))
    assert parts.var(0).tolist() == pytest.approx([0.5, 0.5], abs=0.02)
    uniform = pullback.view_as_real(pullback.empty(20_000, dtype=pullback.cdouble).uniform_(1, 3))
    assert uniform.mean(0).tolist() == pytest.approx([2, 2], abs=0.02)


def test_a_checkpoint_compares_both_parts_of_its_numbers():
    z, factor = numbers(pullback, 3).requires_grad_(), 2j

    def loss():
        return checkpoint(lambda x: (x * factor).square().real.sum(), z, use_reentrant=False)

    loss().backward()
    pullback.testing.assert_close(z.grad, -8 * z.detach().conj())
    stale = loss()
    factor = 3j
    with pytest.raises(CheckpointError, match="other values"):
        stale.backward()


def test_index_add_takes_a_complex_factor():
    agrees(lambda lib: numbers(lib, 3).index_add(0, lib.tensor([1, 1]), numbers(lib, 2, seed=1), alpha=2j))


def test_an_exported_program_prints_its_complex_numbers():
    class Model(pullback.nn.Module):
        def forward(self, z):
            return z * (1 - 2j)

    assert "1-2j" in str(pullback.export.export(Model(), (numbers(pullback, 3),)))

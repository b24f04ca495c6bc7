"""Models that are exported to ONNX, as ONNX Runtime runs them. `ops/test_onnx_table.py` checks the single ops."""

import io
import subprocess
import sys

import onnx
import onnxruntime
import pytest

import pullback
import pullback.nn.functional as F
from pullback import nn
from pullback.export import Dim
from pullback.onnx import TrainingMode, _model, export
from pullback.onnx.errors import UnsupportedOperatorError
from pullback.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BATCH = ({0: "batch"},)


def run(source, *inputs):
    session = onnxruntime.InferenceSession(source if isinstance(source, bytes) else str(source))
    feeds = {each.name: x.numpy() for each, x in zip(session.get_inputs(), inputs, strict=True)}
    return [pullback.from_numpy(each) for each in session.run(None, feeds)]


def ops_of(program):
    return [node.op_type for node in program.model_proto.graph.node if node.op_type not in ("Constant", "Identity")]


def axes_of(declared):
    return {each.name: [d.dim_param or d.dim_value for d in each.type.tensor_type.shape.dim] for each in declared}


def mlp():
    return nn.Sequential(nn.Linear(3, 300), nn.GELU(), nn.LayerNorm(300), nn.Linear(300, 2)).eval()


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels))
        nn.init.normal_(self.body[1].running_mean)

    def forward(self, x):
        y = self.body(x)
        y += x
        return y.relu_()


def resnet():
    stem = [nn.Conv2d(3, 4, 7, 2, 3), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*stem, Residual(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)).eval()


@pytest.mark.parametrize("opset", [11, 13, 17, 18, None])
def test_names_and_dynamic_axes_reach_the_file(opset, tmp_path):
    model, axes = mlp(), {"x": {0: "batch"}, "y": [0]}
    options = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": axes, "opset_version": opset}
    export(model, pullback.ones(1, 3), tmp_path / "model.onnx", **options)
    stored = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(stored, full_check=True)
    assert axes_of([*stored.graph.input, *stored.graph.output]) == {"x": ["batch", 3], "y": ["y_axis0", 2]}
    assert stored.opset_import[0].version == (opset or 20) and [each.name for each in tmp_path.iterdir()] == [
        "model.onnx"
    ]
    for x in (pullback.randn(1, 3), pullback.randn(7, 3)):
        assert_close(run(tmp_path / "model.onnx", x), [model(x)])


@pytest.mark.parametrize("memory_format", [pullback.contiguous_format, pullback.channels_last])
def test_a_resnet_takes_images_of_any_size_and_pools_with_one_operator(memory_format):
    model = resnet().to(memory_format=memory_format)
    program = export(model, (pullback.ones(2, 3, 32, 32),), dynamic_shapes=({0: "n", 2: "height", 3: "width"},))
    assert ops_of(program).count("MaxPool") == 1 and "GatherElements" not in ops_of(program)
    for x in (pullback.randn(1, 3, 17, 40), pullback.randn(3, 3, 9, 9)):
        assert_close(program(x), [model(x)])


@pytest.mark.parametrize(
    "options", [{}, {"num_layers": 2, "bidirectional": True, "batch_first": True}, {"bias": False}]
)
def test_an_lstm_takes_any_length_and_batch(options):
    model = nn.LSTM(3, 5, **options).eval()
    program = export(model, (pullback.ones(4, 2, 3),), dynamic_shapes=({0: "a", 1: "b"},))
    assert "LSTM" in ops_of(program) and "MatMul" not in ops_of(program)
    for x in (pullback.randn(1, 1, 3), pullback.randn(9, 6, 3)):
        outputs, (hidden, cell) = model(x)
        assert_close(program(x), [outputs, hidden, cell])


@pytest.mark.parametrize(
    ("name", "options"),
    [("GRU", {"num_layers": 2}), ("GRU", {"bias": False}), ("RNN", {}), ("RNN", {"nonlinearity": "relu"})],
)
def test_other_recurrent_layers_take_any_length_and_batch(name, options):
    model = getattr(nn, name)(3, 5, bidirectional=True, **options).eval()
    program = export(model, (pullback.ones(4, 2, 3),), dynamic_shapes=({0: "a", 1: "b"},))
    assert name in ops_of(program) and "MatMul" not in ops_of(program)
    for x in (pullback.randn(1, 1, 3), pullback.randn(9, 6, 3)):
        assert_close(program(x), list(model(x)))


def test_an_lstm_with_a_projection_takes_any_batch_but_one_length():
    model = nn.LSTM(3, 5, proj_size=2).eval()
    program = export(model, (pullback.ones(4, 2, 3),), dynamic_shapes=({1: "batch"},))
    x = pullback.randn(4, 6, 3)
    outputs, state = model(x)
    assert_close(program(x), [outputs, *state])
    with pytest.raises(RuntimeError, match="'length' to be fixed"):
        export(model, (pullback.ones(4, 2, 3),), dynamic_shapes=({0: "length"},))


def test_a_transformer_layer_takes_a_mask_by_keyword():
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    sizes = {0: Dim("batch"), 1: Dim("length", max=64)}
    shapes, example = {"src": sizes, "src_key_padding_mask": sizes}, {"src_key_padding_mask": pullback.ones(2, 3) < 0}
    program = export(model, (pullback.ones(2, 3, 8),), kwargs=example, dynamic_shapes=shapes, verify=True)
    assert list(axes_of(program.model_proto.graph.input)) == list(shapes)
    x, mask = pullback.randn(3, 5, 8), pullback.arange(5) > pullback.tensor([[0], [2], [4]])
    assert_close(program(x, src_key_padding_mask=mask), [model(x, src_key_padding_mask=mask)])


@pytest.mark.parametrize(
    "resize",
    [
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: F.interpolate(x, scale_factor=0.5, mode="bilinear"),
        lambda x: F.interpolate(x[..., 1:, ::2], x.shape[2:], mode="bilinear", align_corners=True),
        lambda x: F.interpolate(x, (7, 4), mode="nearest-exact"),
        lambda x: F.adaptive_avg_pool2d(x, 3),
        lambda x: x.roll((1, -1), (2, 3)),
        lambda x: F.max_pool2d(x, 2, ceil_mode=True),
    ],
)
def test_images_of_any_size_are_resized_and_shifted(resize):
    program = export(resize, (pullback.ones(1, 2, 6, 8),), dynamic_shapes=({2: "height", 3: "width"},))
    for x in (pullback.randn(1, 2, 5, 11), pullback.randn(1, 2, 12, 4)):
        assert_close(program(x), [resize(x)])


@pytest.mark.parametrize("layer", [F.hardswish, F.hardsigmoid, F.relu6, lambda x: F.group_norm(x, 2)])
def test_the_layers_of_mobile_networks_take_any_batch(layer):
    program = export(layer, (pullback.ones(2, 4, 3, 3),), dynamic_shapes=({0: "batch"},))
    x = pullback.randn(5, 4, 3, 3) * 4
    assert_close(program(x), [layer(x)])


def test_writes_through_views_reach_every_other_view():
    def model(x):
        y = x * 2
        row, before = y[0], y.sum()
        y[:, 1:] += 1
        y.t()[0].zero_()
        y.view(-1).mul_(3)
        return y, row, before

    x = pullback.randn(5, 3)
    assert_close(export(model, (pullback.ones(2, 3),), dynamic_shapes=BATCH)(x), model(x))


def test_a_potential_returns_its_forces():
    energy = nn.Sequential(nn.Linear(3, 8), nn.SiLU(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))

    def forces(positions):
        positions = positions.detach().requires_grad_()
        return -pullback.autograd.grad(energy(positions).sum(), positions)[0]

    x = pullback.randn(5, 3)
    assert_close(export(forces, (pullback.ones(2, 3),), dynamic_shapes=BATCH)(x), [forces(x)])


def test_custom_functions_and_recomputed_weights_are_inlined():
    class Rounded(pullback.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

    class Model(nn.Sequential):
        def forward(self, x):
            return Rounded.apply(x) + super().forward(x)

    model, x = Model(nn.utils.weight_norm(nn.Linear(3, 3))).eval(), pullback.randn(2, 3)
    assert_close(export(model, (x,))(x), [model(x)])


def test_a_saved_program_is_exported_to_a_stream():
    model, saved, file, x = mlp(), io.BytesIO(), io.BytesIO(), pullback.randn(5, 3)
    pullback.export.save(pullback.export.export(model, (x[:2],), dynamic_shapes=({0: Dim("batch")},)), saved)
    export(pullback.export.load(io.BytesIO(saved.getvalue())), f=file)
    assert_close(run(file.getvalue(), x), [model(x)])


def test_weights_go_to_a_second_file_when_asked_and_when_they_are_too_large(tmp_path, monkeypatch):
    model, x = mlp(), pullback.randn(2, 3)
    program = export(model, (x,), tmp_path / "asked.onnx", external_data=True)
    monkeypatch.setattr(_model, "_MOST_BYTES_INLINE", 1000)
    program.save(tmp_path / "large.onnx")
    for name in ("asked.onnx", "large.onnx"):
        assert (tmp_path / name).stat().st_size < 3000 < (tmp_path / f"{name}.data").stat().st_size
        assert_close(run(tmp_path / name, x), [model(x)])
    with pytest.raises(ValueError, match="save the model to a path"):
        program.save(io.BytesIO())


def test_weights_may_be_inputs(tmp_path):
    model, x, weight = nn.Linear(3, 2, bias=False), pullback.randn(4, 3), pullback.randn(2, 3)
    export(model, (x,), tmp_path / "model.onnx", export_params=False)
    assert_close(run(tmp_path / "model.onnx", x, weight), [x @ weight.T])


@pytest.mark.parametrize("dtype", [pullback.float16, pullback.float64])
def test_other_dtypes_are_kept(dtype):
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.LayerNorm(4)).to(dtype), pullback.randn(2, 3, dtype=dtype)
    assert_close(export(model, (x,))(x), [model(x)], rtol=0.02, atol=0.02)


def test_the_older_exporter_evaluates_and_the_newer_one_warns():
    model, x = nn.Sequential(nn.Dropout(0.25)), pullback.ones(4000)
    assert_close(export(model, (x,), dynamo=False)(x), [x])
    assert model.training and model[0].training
    with pytest.warns(UserWarning, match="training mode"):
        (dropped,) = export(model, (x,))(x)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3]) and dropped.mean().item() == pytest.approx(1, abs=0.1)
    assert export(model.eval(), (x,), dynamo=False, training=TrainingMode.TRAINING)(x)[0].min() == 0


def test_what_onnx_cannot_keep_or_check_gets_a_warning():
    with pytest.warns(UserWarning, match="running_mean.*keeps no state"):
        export(nn.BatchNorm1d(2), (pullback.ones(3, 2),), dynamo=False, training=TrainingMode.PRESERVE)
    with pytest.warns(UserWarning, match="right only if batch < 100"):
        export(lambda x: x[:100], (pullback.ones(3),), dynamic_shapes=BATCH)
    export(lambda x: x[:100], (pullback.ones(3),), dynamic_shapes=({0: Dim("batch", max=99)},))


class Gamma(nn.Module):
    def forward(self, x):
        return x.lgamma() + x.erfinv()


def test_ops_without_a_translation_are_named_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(UnsupportedOperatorError, match=r"'lgamma' \(in the module '1'\), 'erfinv'"):
        export(nn.Sequential(nn.ReLU(), Gamma()), (pullback.ones(2),), path)
    with pytest.raises(UnsupportedOperatorError, match="'bitwise_and' needs opset_version=18"):
        export(lambda x: x & 3, (pullback.arange(2),), path, opset_version=17)
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"opset_version": 9}, "from 11 to"),
        ({"input_names": ["a", "b"]}, "has 2 names"),
        ({"input_names": ["a"], "output_names": ["a"]}, "must all differ"),
        ({"dynamic_axes": {"output": [2]}}, "axis 2 of 'output'"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        export(mlp(), (pullback.ones(2, 3),), **options)


def test_without_the_onnx_package_the_error_names_the_extra():
    program = "import sys; sys.modules['onnx'] = None; import pullback.onnx; pullback.onnx.export(abs)"
    assert (
        "pullback[onnx]"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr
    )

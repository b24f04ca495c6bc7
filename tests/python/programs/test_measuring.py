"""The profiler, the benchmark timer and TensorBoard's files."""

import importlib
import io
import itertools
import json

import pytest
from side_by_side import agrees

import pullback
from pullback import profiler
from pullback.utils import benchmark
from pullback.utils.flop_counter import FlopCounterMode


def test_the_profiler_accounts_for_ops_labels_and_the_backward_pass(tmp_path):
    weight = pullback.ones(64, 64, requires_grad=True)
    with profiler.profile(record_shapes=True) as recorded:
        with profiler.record_function("forward"):
            loss = pullback.ones(8, 64).mm(weight).sum()
        loss.backward()
    rows = {row.key: row for row in recorded.key_averages()}
    assert rows["aten::matmul"].count == 2 and rows["aten::matmul"].cpu_memory_usage == 4 * (8 * 64 + 64 * 64)
    assert rows["forward"].cpu_memory_usage == 4 * (2 * 8 * 64 + 1) and rows["forward"].self_cpu_memory_usage == 0
    assert 0 < rows["forward"].self_cpu_time_total < rows["forward"].cpu_time_total
    table = recorded.key_averages(group_by_input_shape=True).table(sort_by="self_cpu_memory_usage", row_limit=1)
    assert "16.00 KB" in table and "[[64, 8], [8, 64]]" in table and "forward" not in table
    recorded.export_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    outer, inner = (next(span for span in trace if span["name"] == name) for name in ("forward", "aten::matmul"))
    assert outer["ts"] <= inner["ts"] <= inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"]


def test_whoever_is_reading_a_trace_keeps_it_whole_when_it_is_replaced(tmp_path):
    path = tmp_path / "trace.json"
    path.write_text("earlier")
    with profiler.profile() as recorded:
        pullback.ones(1)
    with path.open() as reader:
        recorded.export_chrome_trace(path)
        assert reader.read() == "earlier" and json.loads(path.read_text())["traceEvents"]


def test_a_schedule_picks_the_steps():
    settings = {"skip_first": 1, "wait": 1, "warmup": 1, "active": 2, "repeat": 2}
    agrees(lambda lib: [lib.profiler.schedule(**settings)(step).name for step in range(12)])
    seen = []
    with profiler.profile(
        schedule=profiler.schedule(**settings), on_trace_ready=lambda p: seen.append([e.name for e in p.events()])
    ) as recorded:
        for step in range(12):
            with profiler.record_function(str(step)):
                pass
            recorded.step()
    assert seen == [["3", "4"], ["7", "8"]]


def test_a_timer_reports_the_time_of_one_run():
    clock = itertools.count(step=0.25)
    timer = benchmark.Timer("torch.ones(n)", globals={"n": 2}, timer=lambda: next(clock), label="ones")
    once, blocks = timer.timeit(5), timer.blocked_autorange(min_run_time=1)
    assert once.times == [pytest.approx(0.05)] and "50.00 ms" in repr(once)
    assert blocks.raw_times == [0.25] * 4 and blocks.iqr == 0
    assert "250.0" in str(benchmark.Compare([blocks]))


def test_tensorboard_reads_the_log(tmp_path):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with pullback.utils.tensorboard.SummaryWriter(tmp_path) as writer:
        for step in range(3):
            writer.add_scalar("loss", pullback.tensor(step / 2, requires_grad=True), step * 200)
        writer.add_histogram("weights", pullback.arange(10.0), 1, bins=2)
        writer.add_images("samples", pullback.rand(9, 3, 4, 5), 1)
        writer.add_text("note", "héllo", 1)
    log = accumulator.EventAccumulator(str(tmp_path)).Reload()
    assert [(event.step, event.value) for event in log.Scalars("loss")] == [(0, 0), (200, 0.5), (400, 1)]
    histogram, image = log.Histograms("weights")[0].histogram_value, log.Images("samples")[0]
    assert (histogram.sum, histogram.bucket_limit, histogram.bucket) == (45, [0, 4.5, 9], [0, 5, 5])
    assert (image.height, image.width) == (8, 40) and image.encoded_image_string.startswith(b"\x89PNG")
    assert log.Tensors("note/text_summary")[0].tensor_proto.string_val == ["héllo".encode()]


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda nn: nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 4, bias=False)), (2, 3, 6)),
        (lambda nn: nn.Conv2d(4, 6, 3, stride=2), (2, 4, 7, 7)),
        (lambda nn: nn.ConvTranspose1d(4, 6, 3, stride=2), (2, 4, 7)),
        (lambda nn: nn.GRU(4, 6), (3, 2, 4)),
    ],
)
def test_operations_are_counted_as_the_oracle_counts_them(layer, shape):
    def scenario(lib):
        model, counts = layer(lib.nn), []
        counter = importlib.import_module(f"{lib.__name__}.utils.flop_counter").FlopCounterMode(display=False)
        with counter:
            output = model(lib.ones(shape, requires_grad=True))
        counts.append(counter.get_total_flops())
        if not isinstance(output, tuple):
            with counter:
                output.sum().backward()
            counts.append(counter.get_total_flops())
        return counts

    agrees(scenario)


def test_attention_counts_its_two_products_under_the_module_that_calls_it():
    class Attention(pullback.nn.Module):
        def forward(self, x):
            return pullback.nn.functional.scaled_dot_product_attention(x, x, x)

    with FlopCounterMode(display=False) as counter:
        pullback.nn.Sequential(Attention())(pullback.ones(2, 3, 5, 4))
    assert sum(counter.get_flop_counts()["Sequential.0"].values()) == 2 * 2 * (2 * 3 * 5 * 5 * 4)
    assert "100.00%" in counter.get_table()


@pytest.mark.parametrize(
    ("key", "compute"),
    [
        ("mm", lambda lib: lib.ones(2, 3, 4) @ lib.ones(4, 5)),
        ("mm", lambda lib: lib.nn.Linear(4, 5, bias=False)(lib.ones(2, 3, 4)).sum().backward()),
        ("addmm", lambda lib: lib.nn.Linear(4, 5)(lib.ones(2, 3, 4))),
        ("bmm", lambda lib: lib.ones(2, 1, 3, 4) @ lib.ones(6, 4, 5)),
        ("convolution", lambda lib: lib.nn.Conv2d(2, 4, 3, 2, 1)(lib.ones(1, 2, 5, 5)).sum().backward()),
        ("convolution", lambda lib: lib.nn.ConvTranspose1d(2, 4, 3, 2, 1, 1, bias=False)(lib.ones(1, 2, 5))),
        ("relu", lambda lib: lib.ones(3).relu()),
    ],
)
def test_a_custom_formula_gets_the_calls_that_it_gets_in_the_oracle(key, compute):
    def scenario(lib):
        calls = []

        def formula(*args, out_shape):
            calls.append((args, out_shape))
            return 7

        mode = importlib.import_module(f"{lib.__name__}.utils.flop_counter").FlopCounterMode
        with mode(display=False, custom_mapping={getattr(lib.ops.aten, key): formula}) as counter:
            compute(lib)
        # A weight's gradient is the same product in either order of its factors.
        return calls[0], len(calls), counter.get_total_flops()

    agrees(scenario)


def test_a_custom_formula_that_cannot_apply_is_reported():
    with pytest.raises(ValueError, match="must be an op"):
        FlopCounterMode(custom_mapping={pullback.mm: len})
    counter = FlopCounterMode(display=False, custom_mapping={pullback.ops.aten.baddbmm: len})
    with pytest.warns(UserWarning, match="baddbmm.*no call matched"), counter:
        pullback.baddbmm(*pullback.ones(3, 1, 2, 2))


def test_a_table_follows_its_options():
    with pullback.profiler.profile() as profile, pullback.profiler.record_function("outer"):
        pullback.ones(2).exp()
    table = profile.key_averages().table(header="Title", top_level_events_only=True, time_unit="s")
    assert table.startswith("Title\n") and "outer" in table and "exp" not in table and "us" not in table


def test_tensorboard_reads_double_precision_and_the_domains_of_settings(tmp_path):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    metadata = pytest.importorskip("tensorboard.plugins.hparams.metadata")
    with pullback.utils.tensorboard.SummaryWriter(tmp_path) as writer:
        writer.add_scalar("third", 1 / 3, new_style=True, double_precision=True)
        writer.add_hparams({"rule": "adam"}, {"loss": 1}, {"rule": ["adam", "sgd"]}, run_name="run")
    assert accumulator.EventAccumulator(str(tmp_path)).Reload().Tensors("third")[0].tensor_proto.double_val == [1 / 3]
    contents = accumulator.EventAccumulator(str(tmp_path / "run")).Reload().PluginTagToContent("hparams")
    experiment = metadata.parse_experiment_plugin_data(contents["_hparams_/experiment"])
    assert list(experiment.hparam_infos[0].domain_discrete) == ["adam", "sgd"]
    assert experiment.metric_infos[0].name.tag == "loss"


def test_tensorboard_reads_graphs_curves_sound_video_and_embeddings(tmp_path):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    projector = pytest.importorskip("tensorboard.plugins.projector")
    text_format, pillow = pytest.importorskip("google.protobuf.text_format"), pytest.importorskip("PIL.Image")
    model = pullback.nn.Sequential(pullback.nn.Linear(2, 2), pullback.nn.BatchNorm1d(2), pullback.nn.Tanh())
    with pullback.utils.tensorboard.SummaryWriter(tmp_path) as writer:
        writer.add_graph(model, pullback.ones(3, 2))
        writer.add_pr_curve("pr", pullback.tensor([1, 0, 1]), pullback.tensor([1, 0.6, 0.1]), num_thresholds=3)
        writer.add_audio("sound", pullback.zeros(1, 80), sample_rate=8000)
        writer.add_video("film", pullback.rand(1, 3, 3, 4, 5))
        writer.add_embedding(pullback.eye(2), ["a", "b"], pullback.rand(2, 3, 4, 5), tag="é/x")
    log = accumulator.EventAccumulator(str(tmp_path)).Reload()
    *_, last, output = log.Graph().node
    assert (last.op, output.input) == ("tanh", [last.name]) and last.name.startswith("Sequential/2/")
    assert model[1].training and model[1].num_batches_tracked == 0
    assert log.Tensors("pr")[0].tensor_proto.float_val[-6:] == pytest.approx([2 / 3, 0.5, 1, 1, 0.5, 0.5])
    assert (log.Audio("sound")[0].sample_rate, log.Audio("sound")[0].length_frames) == (8000, 80)
    assert pillow.open(io.BytesIO(log.Images("film")[0].encoded_image_string)).n_frames == 3
    [entry] = text_format.Parse(
        (tmp_path / "projector_config.pbtxt").read_text(), projector.ProjectorConfig()
    ).embeddings
    assert (tmp_path / entry.tensor_path).read_text() == "1.0\t0.0\n0.0\t1.0\n"
    assert (tmp_path / entry.metadata_path).read_text() == "a\nb\n"
    assert pillow.open(tmp_path / entry.sprite.image_path).size == (10, 8)

"""What a program logs, as the messages of TensorBoard's `event.proto` and `summary.proto`."""

import itertools
import json
import os
import platform
import sys
import time
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...serialization._files import replacing
from . import _summaries
from ._encoding import field, float_field, message, png, record
from ._graph import graph_of
from .summary import hparams

_FLOAT_DTYPE, _DOUBLE_DTYPE, _STRING_DTYPE = 1, 2, 7
_SESSION_START = 1
_file_numbers = itertools.count()


class FileWriter:
    """A new event file in `log_dir`. Each event is written at once."""

    def __init__(
        self, log_dir: str | os.PathLike[str], max_queue: int = 10, flush_secs: float = 120, filename_suffix: str = ""
    ) -> None:
        name = f"events.out.tfevents.{int(time.time())}.{platform.node()}.{os.getpid()}.{next(_file_numbers)}"
        Path(log_dir).mkdir(parents=True, exist_ok=True)
        self._path = Path(log_dir, name + filename_suffix)
        self._write({3: "brain.Event:2"}, None, None)

    def _write(self, content: dict[int, Any], step: int | None, walltime: float | None) -> None:
        event = {1: time.time() if walltime is None else float(walltime), 2: int(step or 0), **content}
        with self._path.open("ab") as file:
            file.write(record(message(event)))

    def add_summary(self, summary: Any, global_step: int | None = None, walltime: float | None = None) -> None:
        """Writes a `Summary` message, which is encoded already or is an object of the protobuf library."""
        self._write({5: summary if isinstance(summary, bytes) else summary.SerializeToString()}, global_step, walltime)

    def flush(self) -> None:
        """Nothing is ever pending."""

    close = flush


class SummaryWriter:
    """Writes to a new event file in `log_dir`, by default `runs/DATE_HOST`. Each event is written at once."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = log_dir or f"runs/{time.strftime('%b%d_%H-%M-%S')}_{platform.node()}{comment}"
        self.file_writer = FileWriter(self.log_dir, filename_suffix=filename_suffix)
        self._others: dict[str, SummaryWriter] = {}
        if purge_step is not None:
            self.file_writer._write({7: field(1, _SESSION_START)}, purge_step, None)

    def _get_file_writer(self) -> FileWriter:
        return self.file_writer

    def _add(self, tag: str, value: bytes, step: int | None, walltime: float | None) -> None:
        self.file_writer.add_summary(field(1, field(1, tag) + value), step, walltime)

    def _other(self, name: str) -> "SummaryWriter":
        if name not in self._others:
            self._others[name] = SummaryWriter(Path(self.log_dir, name))
        return self._others[name]

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """With `new_style` the number is stored as a tensor, which may have `double_precision`."""
        number = float(_summaries.as_array(scalar_value).item())
        value = float_field(2, number)
        if new_style:
            tensor = (
                message({1: _DOUBLE_DTYPE, 6: number})
                if double_precision
                else field(1, _FLOAT_DTYPE) + float_field(5, number)
            )
            value = message({8: tensor, 9: field(1, field(1, "scalars"))})
        self._add(tag, value, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Several curves in one chart. Each is a run of its own."""
        for tag, value in tag_scalar_dict.items():
            self._other(f"{main_tag.replace('/', '_')}_{tag}").add_scalar(main_tag, value, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        numbers = _summaries.as_array(values).astype(float).ravel()
        numbers = numbers[np.isfinite(numbers)]
        if numbers.size == 0:
            raise ValueError(f"add_histogram: {tag} has no finite value")
        counts, edges = np.histogram(
            numbers, (max_bins or 64) if isinstance(bins, str) and bins == "tensorflow" else bins
        )
        moments = (numbers.min(), numbers.max(), numbers.size, numbers.sum(), np.square(numbers).sum())
        # Each bucket is given by its upper limit, so an empty one marks where the first begins.
        buckets = {6: edges.astype("<f8").tobytes(), 7: np.append(0, counts).astype("<f8").tobytes()}
        self._add(tag, field(5, message(dict(enumerate(map(float, moments), 1)) | buckets)), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """The values are bytes, or else between 0 and 1."""
        pixels = _summaries.pixels(img_tensor, dataformats)
        self._add(tag, field(4, message(dict(enumerate((*pixels.shape, png(pixels)), 1)))), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: int | None = None, close: bool = True, walltime: float | None = None
    ) -> None:
        """A figure of Matplotlib, as an image."""
        figure.canvas.draw()
        self.add_image(tag, figure.canvas.buffer_rgba(), global_step, walltime, "HWC")
        if close:
            sys.modules["matplotlib.pyplot"].close(figure)

    def add_text(
        self, tag: str, text_string: str, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        text = message({1: _STRING_DTYPE, 2: field(2, field(1, 1)), 8: text_string})
        self._add(f"{tag}/text_summary", message({8: text, 9: field(1, field(1, "text"))}), global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """A run of its own, with the settings for the HParams dashboard and the metrics as scalars."""
        run = self._other(run_name or str(time.time()))
        experiment, start, _ = hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        # The dashboard takes its columns from one experiment, and without any from all the runs.
        for summary in (experiment, start) if hparam_domain_discrete else (start,):
            run.file_writer.add_summary(summary)
        for name, value in metric_dict.items():
            run.add_scalar(name, value, global_step)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """The ops of one call, grouped by module."""
        inputs = tuple(input_to_model) if isinstance(input_to_model, tuple | list) else (input_to_model,)
        self.file_writer._write({4: graph_of(model, inputs)}, None, None)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """One channel, with values between -1 and 1."""
        samples = _summaries.as_array(snd_tensor).squeeze()
        if samples.ndim != 1:
            raise AssertionError(f"add_audio: expected one channel, got the shape {samples.shape}")
        audio = message({2: 1, 3: len(samples), 4: _summaries.wav(samples, sample_rate), 5: "audio/wav"})
        self._add(tag, field(6, float_field(1, sample_rate) + audio), global_step, walltime)

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: int | None = None, fps: float = 4, walltime: float | None = None
    ) -> None:
        """From the shape (videos, frames, channels, height, width), as one GIF. It needs Pillow."""
        frames = [_summaries.pixels(each, "NCHW") for each in _summaries.as_array(vid_tensor).swapaxes(0, 1)]
        image = message(dict(enumerate((*frames[0].shape, _summaries.gif(frames, fps)), 1)))
        self._add(tag, field(4, image), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Precision and recall of `predictions` between 0 and 1, at evenly spaced thresholds."""
        table = _summaries.precision_and_recall(labels, predictions, num_thresholds, weights)
        shape = b"".join(field(2, field(1, size)) for size in table.shape)
        tensor = message({1: _FLOAT_DTYPE, 2: shape, 5: table.astype("<f4").tobytes()})
        plugin = message({1: "pr_curves", 2: field(2, num_thresholds)})
        self._add(tag, message({8: tensor, 9: field(1, plugin)}), global_step, walltime)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Any = None,
    ) -> None:
        """Rows for the projector. Each may have a label, or with a header several, and an image."""
        matrix = _summaries.as_array(mat)
        if matrix.ndim != 2 or any(each is not None and len(each) != len(matrix) for each in (metadata, label_img)):
            raise AssertionError(f"add_embedding: expected a matrix and a label for each row, got {matrix.shape}")
        step = f"{global_step or 0:05}"
        files = {"tensor_path": ("tensors.tsv", _summaries.tsv(matrix.tolist()))}
        if metadata is not None:
            rows = [[label] for label in metadata] if metadata_header is None else [metadata_header, *metadata]
            files["metadata_path"] = "metadata.tsv", _summaries.tsv(rows)
        folder = Path(step, urllib.parse.quote(tag, safe=""))
        Path(self.log_dir, folder).mkdir(parents=True, exist_ok=True)
        entry = f"tensor_name: {json.dumps(f'{tag}:{step}', ensure_ascii=False)}"
        for key, (name, contents) in files.items():
            with replacing(Path(self.log_dir, folder, name)) as file:
                file.write(contents.encode())
            entry += f' {key}: "{folder / name}"'
        if label_img is not None:
            with replacing(Path(self.log_dir, folder, "sprite.png")) as file:
                file.write(png(_summaries.sprite(label_img)))
            height, width = label_img.shape[-2:]
            entry += f' sprite {{ image_path: "{folder}/sprite.png" single_image_dim: [{width}, {height}] }}'
        with Path(self.log_dir, "projector_config.pbtxt").open("a", encoding="utf-8") as config:
            config.write(f"embeddings {{ {entry} }}\n")

    def get_logdir(self) -> str | os.PathLike[str]:
        return self.log_dir

    def flush(self) -> None:
        """Nothing is ever pending."""

    close = flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

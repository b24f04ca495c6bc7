"""Scalars, histograms, images and text, as the messages of TensorBoard's `event.proto` and `summary.proto`."""

import itertools
import os
import platform
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._tensor import Tensor
from ._encoding import field, float_field, message, png, record

_IMAGES_PER_ROW = 8
_FLOAT_DTYPE, _DOUBLE_DTYPE, _STRING_DTYPE = 1, 2, 7
_SESSION_START = 1
_file_numbers = itertools.count()


def _array(value: Any) -> Any:
    if isinstance(value, Tensor):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def _pixels(images: Any, order: str) -> Any:
    """One (height, width, channels) array of bytes, in which several images form a grid."""
    array, order = _array(images), order.upper()
    if array.ndim != len(order) or len(set(order)) < len(order) or not {"H", "W"} <= set(order) <= set("NHWC"):
        raise AssertionError(f"an image of the shape {array.shape} does not have the format {order}")
    absent = "".join(axis for axis in "NC" if axis not in order)
    array = array.reshape(array.shape + (1,) * len(absent)).transpose([(order + absent).index(a) for a in "NHWC"])
    count, height, width, channels = array.shape
    if not 1 <= channels <= 4 or array.size == 0:
        raise AssertionError(f"an image needs pixels and 1 to 4 channels, got {array.shape} as NHWC")
    array = array if array.dtype == np.uint8 else np.clip(array * 255.0, 0, 255).astype(np.uint8)
    columns = min(count, _IMAGES_PER_ROW)
    grid = np.pad(array, [(0, -count % columns), (0, 0), (0, 0), (0, 0)]).reshape(-1, columns, height, width, channels)
    return grid.swapaxes(1, 2).reshape(-1, columns * width, channels)


def _left_out(kind: str) -> Callable[..., None]:
    def add(*args: Any, **kwargs: Any) -> None:
        warnings.warn(f"Pullback's SummaryWriter does not write {kind}, so the log has none", stacklevel=2)

    return add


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
        name = f"events.out.tfevents.{int(time.time())}.{platform.node()}.{os.getpid()}.{next(_file_numbers)}"
        Path(self.log_dir).mkdir(parents=True, exist_ok=True)
        self._path = Path(self.log_dir, name + filename_suffix)
        self._others: dict[str, SummaryWriter] = {}
        self._write({3: "brain.Event:2"}, None, None)
        if purge_step is not None:
            self._write({7: field(1, _SESSION_START)}, purge_step, None)

    def _write(self, content: dict[int, Any], step: int | None, walltime: float | None) -> None:
        event = {1: time.time() if walltime is None else float(walltime), 2: int(step or 0), **content}
        with self._path.open("ab") as file:
            file.write(record(message(event)))

    def _add(self, tag: str, value: bytes, step: int | None, walltime: float | None) -> None:
        self._write({5: field(1, field(1, tag) + value)}, step, walltime)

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
        number = float(_array(scalar_value).item())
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
        numbers = _array(values).astype(float).ravel()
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
        pixels = _pixels(img_tensor, dataformats)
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
        if hparam_domain_discrete:
            experiment = message(
                {1: "hparams", 2: field(2, _experiment(hparam_dict, metric_dict, hparam_domain_discrete))}
            )
            run._add("_hparams_/experiment", field(9, field(1, experiment)), None, None)
        settings = b"".join(field(1, message({1: name, 2: _setting(v)})) for name, v in hparam_dict.items())
        plugin = message({1: "hparams", 2: field(3, settings)})
        run._add("_hparams_/session_start_info", field(9, field(1, plugin)), None, None)
        for name, value in metric_dict.items():
            run.add_scalar(name, value, global_step)

    add_graph = _left_out("graphs")
    add_embedding = _left_out("embeddings")
    add_pr_curve = _left_out("precision-recall curves")
    add_audio = _left_out("audio")
    add_video = _left_out("video")

    def get_logdir(self) -> str | os.PathLike[str]:
        return self.log_dir

    def flush(self) -> None:
        """Nothing is ever pending."""

    close = flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _experiment(settings: Mapping[str, Any], metrics: Mapping[str, Any], domains: Mapping[str, Any]) -> bytes:
    """An `Experiment` of the HParams dashboard: each setting's type and the values that it may take, and the metrics."""

    def described(name: str, value: Any) -> bytes:
        kind = 2 if isinstance(value, bool) else 3 if isinstance(value, int | float | Tensor) else 1
        choices = b"".join(field(1, _setting(each)) for each in domains.get(name, ()))
        return message({1: name, 4: kind}) + (field(5, choices) if choices else b"")

    infos = [field(4, described(name, value)) for name, value in settings.items()]
    return b"".join(infos + [field(5, field(1, field(2, name))) for name in metrics])


def _setting(value: Any) -> bytes:
    """A `google.protobuf.Value`."""
    if isinstance(value, bool):
        return field(4, value)
    return field(2, float(value)) if isinstance(value, int | float | Tensor) else field(3, str(value))

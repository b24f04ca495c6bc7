"""Turning tensors and settings into what TensorBoard's dashboards read."""

import io
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ._encoding import field, message

_IMAGES_PER_ROW = 8


def as_array(value: Any) -> Any:
    if isinstance(value, Tensor):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def pixels(images: Any, order: str) -> Any:
    """One (height, width, channels) array of bytes, in which several images form a grid."""
    array, order = as_array(images), order.upper()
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


def gif(frames: Sequence[Any], fps: float) -> bytes:
    from PIL import Image  # noqa: PLC0415 (optional)

    first, *rest = (Image.fromarray(frame[..., 0] if frame.shape[-1] == 1 else frame) for frame in frames)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return file.getvalue()


def wav(samples: Any, rate: int) -> bytes:
    """One channel of 16 bits. Samples beyond 1 are clipped."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, len(samples), "NONE", ""))
        writer.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
    return file.getvalue()


def precision_and_recall(labels: Any, predictions: Any, thresholds: int, weights: Any) -> Any:
    """Rows of true and false positives, true and false negatives, precision and recall; a column for each threshold."""
    is_true = as_array(labels).astype(float)
    buckets = np.floor(as_array(predictions) * (thresholds - 1))
    weighted = 1.0 if weights is None else as_array(weights)
    true, false = (
        np.histogram(buckets, thresholds, (0, thresholds - 1), weights=each * weighted)[0][::-1].cumsum()[::-1]
        for each in (is_true, 1 - is_true)
    )
    ratios = (true / np.maximum(total, 1e-7) for total in (true + false, true[0]))
    return np.stack([true, false, false[0] - false, true[0] - true, *ratios])


def tsv(rows: Sequence[Sequence[Any]]) -> str:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def sprite(images: Any) -> Any:
    """The images of an embedding's rows in one square grid."""
    tiles = [pixels(image, "CHW") for image in as_array(images)]
    side = int(np.ceil(np.sqrt(len(tiles))))
    tiles += [np.zeros_like(tiles[0])] * (side * side - len(tiles))
    return np.vstack([np.hstack(tiles[row * side : (row + 1) * side]) for row in range(side)])


def experiment(settings: Mapping[str, Any], metrics: Mapping[str, Any], domains: Mapping[str, Any]) -> bytes:
    """For the HParams dashboard: each setting's type and the values that it may take, and the metrics."""

    def described(name: str, value: Any) -> bytes:
        kind = 2 if isinstance(value, bool) else 3 if isinstance(value, int | float | Tensor) else 1
        choices = b"".join(field(1, setting(each)) for each in domains.get(name, ()))
        return message({1: name, 4: kind}) + (field(5, choices) if choices else b"")

    infos = [field(4, described(name, value)) for name, value in settings.items()]
    return b"".join(infos + [field(5, field(1, field(2, name))) for name in metrics])


def setting(value: Any) -> bytes:
    """A `google.protobuf.Value`."""
    if isinstance(value, bool):
        return field(4, value)
    return field(2, float(value)) if isinstance(value, int | float | Tensor) else field(3, str(value))

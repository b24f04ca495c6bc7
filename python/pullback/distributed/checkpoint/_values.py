"""A checkpoint's values other than tensors, as JSON. What JSON lacks is an object whose one key names the type."""

import base64
import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def to_text(value: Any, name: str) -> str:
    return json.dumps(_encoded(value, name))


def from_text(text: str) -> Any:
    return json.loads(text, object_hook=_decoded)


def _encoded(value: Any, name: str) -> Any:
    # NumPy's come first, since some of its scalars are also floats or text.
    if (type(value) is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return {"numpy-scalar" if isinstance(value, np.generic) else "numpy-array": _base64(file.getvalue())}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return {"bytes": _base64(value)}
    if isinstance(value, io.BytesIO):
        return {"byte-stream": [_base64(value.getvalue()), value.tell()]}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, list):
        return [_encoded(item, name) for item in value]
    if isinstance(value, Mapping):
        return {"dict": [_encoded(list(item), name) for item in value.items()]}
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return {kind.__name__: [_encoded(item, name) for item in value]}
    raise TypeError(
        "a checkpoint holds tensors, numbers, text, bytes, BytesIO, NumPy arrays without objects, and containers of "
        f"them, but {name} has a {type(value).__name__}"
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _bytes(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _byte_stream(content: list[Any]) -> io.BytesIO:
    stream = io.BytesIO(_bytes(content[0]))
    stream.seek(content[1])
    return stream


def _array(text: str) -> Any:
    return np.lib.format.read_array(io.BytesIO(_bytes(text)), allow_pickle=False)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "bytes": _bytes,
    "byte-stream": _byte_stream,
    "complex": lambda parts: complex(*parts),
    "numpy-array": _array,
    "numpy-scalar": lambda text: _array(text)[()],
}


def _decoded(tagged: dict[str, Any]) -> Any:
    [(tag, content)] = tagged.items()
    return _DECODERS[tag](content)

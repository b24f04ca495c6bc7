"""The classes of the named tuples that ops such as `max`, `sort` and `topk` return, under the names of those ops."""

from . import _C
from .overrides import _result_type


def __getattr__(name: str) -> type:
    if name not in _C._result_names:
        raise AttributeError(name)
    return _result_type(name, _C._result_names[name])

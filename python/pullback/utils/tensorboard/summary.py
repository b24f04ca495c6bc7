"""Encoded `Summary` messages, which other libraries' loggers hand to a `FileWriter`."""

from collections.abc import Mapping
from typing import Any

from . import _summaries
from ._encoding import field, message

_SUCCESS = 1


def _hparams_summary(tag: str, content: bytes) -> bytes:
    return field(1, field(1, f"_hparams_/{tag}") + field(9, field(1, message({1: "hparams", 2: content}))))


def hparams(
    hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any], hparam_domain_discrete: Any = None
) -> tuple[bytes, bytes, bytes]:
    """For the HParams dashboard: the experiment, the start of a session with these settings, and its end."""
    given = {name: value for name, value in hparam_dict.items() if value is not None}
    settings = b"".join(field(1, message({1: name, 2: _summaries.setting(value)})) for name, value in given.items())
    experiment = _summaries.experiment(given, metric_dict, hparam_domain_discrete or {})
    return (
        _hparams_summary("experiment", field(2, experiment)),
        _hparams_summary("session_start_info", field(3, settings)),
        _hparams_summary("session_end_info", field(4, field(1, _SUCCESS))),
    )

"""Defaults that other libraries pass on."""

from ._groups import _DEFAULT_TIMEOUT

default_pg_timeout = _DEFAULT_TIMEOUT

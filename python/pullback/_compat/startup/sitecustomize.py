"""Runs when a process of a job starts, because `pullback run` has put this folder on PYTHONPATH."""

import os
import sys

import _pullback_as_torch  # type: ignore[import-not-found, import-untyped, unused-ignore]

_pullback_as_torch.install()

# This module hides the user's own, which must run too. If there is none, `site` expects this import's error.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120 (slow to import)
del sys.modules[__name__]
__import__(__name__)

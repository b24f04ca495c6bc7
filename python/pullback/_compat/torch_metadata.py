"""The package metadata of `torch` under `pullback run`."""

import importlib.metadata
from pathlib import Path
from typing import Any

from ..torch_version import __version__


class Torch(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {__version__}\nSummary: Pullback\n",
            "top_level.txt": "functorch\ntorch\n",
        }
        return files.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[2] / path

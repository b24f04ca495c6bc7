"""Fetching weights by their address, into the cache that PyTorch uses."""

import hashlib
import os
import re
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from . import serialization
from .serialization._files import replacing

HASH_REGEX = re.compile(r"-([a-f0-9]+)\.")

_chosen_dir: list[str] = []


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return str(Path(os.environ.get("TORCH_HOME", f"{cache}/torch")).expanduser())


def get_dir() -> str:
    """The folder in which downloads are kept."""
    return _chosen_dir[0] if _chosen_dir else f"{_get_torch_home()}/hub"


def set_dir(d: str | os.PathLike[str]) -> None:
    """Chooses the folder in which downloads are kept."""
    _chosen_dir[:] = [str(Path(d).expanduser())]


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """The file appears only once it is whole, and its SHA-256 starts with `hash_prefix`."""
    digest = hashlib.sha256()
    with urllib.request.urlopen(url) as source, replacing(Path(dst).expanduser()) as file:
        while piece := source.read(1 << 20):
            digest.update(piece)
            file.write(piece)
        if missing := getattr(source, "length", 0):
            raise RuntimeError(f"{url} ended {missing} bytes early")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f'invalid hash value (expected "{hash_prefix}", got "{digest.hexdigest()}")')


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Downloads a file unless it is in the cache. `check_hash` takes the hash from a name like `net-0123abcd.pth`."""
    path = Path(model_dir or f"{get_dir()}/checkpoints", file_name or Path(urlparse(url).path).name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        prefix = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, prefix[1] if prefix else None)
    return serialization.load(path, map_location, weights_only=weights_only)

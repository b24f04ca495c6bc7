"""Models from the Hugging Face hub."""

import re
from pathlib import Path

from .error import CommandError

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# A repository often holds the same weights in several other formats too.
_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
    "model*.safetensors",
    "model.safetensors.index.json",
]


def as_folder(model: str) -> str:
    """Fetches a hub name into the hub's cache and returns its folder. A path is returned as it is."""
    if not _HUB_NAME.fullmatch(model) or _is_meant_as_path(Path(model)):
        return model
    try:
        from huggingface_hub import snapshot_download  # noqa: PLC0415 (optional, and slow to import)
    except ImportError:
        raise CommandError(
            f"{model} is not a folder, and fetching it from the hub needs `pip install huggingface_hub`"
        ) from None
    try:
        return snapshot_download(model, allow_patterns=_FILES)
    except Exception as error:  # noqa: BLE001 (the hub's errors and its HTTP client's share no narrower base)
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise CommandError(f"{model} is not a folder, and fetching it from the hub failed: {cause}") from None


def _is_meant_as_path(path: Path) -> bool:
    """A missing `out/run-9` beside an existing `out` is a slip, and its name should not leave the machine."""
    return Path(path.parts[0]).exists()

"""Models from the Hugging Face hub."""

import os
import re
import sys

from .error import CommandError

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# Only these are fetched, because a repository often holds the same weights in several other formats too.
_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
]


def as_folder(model: str) -> str:
    """Fetches a hub name into the hub's cache and returns its folder. A path is returned as it is."""
    if not _HUB_NAME.fullmatch(model) or os.path.lexists(model):
        return model
    owner = model.partition("/")[0]
    # If `out` exists, then `out/run-9` is probably a mistyped path, and its name should not be sent to the hub.
    cache_only = os.path.lexists(owner)
    if not sys.stderr.isatty():  # The client draws bars even for a model in its cache, and they would clutter a log.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import snapshot_download  # noqa: PLC0415 (slow to import)

    try:
        return snapshot_download(model, allow_patterns=_FILES, local_files_only=cache_only)
    except Exception as error:  # noqa: BLE001 (the hub's errors and its HTTP client's share no narrower base)
        if cache_only:
            raise CommandError(
                f"{model} is not a folder, and the hub was not asked for it because ./{owner} exists; "
                f"if it is a hub name, run `hf download {model}` first"
            ) from None
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise CommandError(f"{model} is not a folder, and fetching it from the hub failed: {cause}") from None

"""A model's tokenizer, chat template and end tokens, as the keys of a GGUF file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf

from .data_file import read_text
from .error import CommandError

_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp cannot read a rule for splitting words, but knows these by name. ByteLevel stands for GPT-2's pattern.
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_LLAMA_3_WORDS,): "llama-bpe",
    (_LLAMA_3_WORDS.replace("{1,3}", ""),): "qwen2",
}
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def _steps(part: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """The steps of a normalizer or a pre-tokenizer, with sequences flattened."""
    if part and part["type"] == "Sequence":
        for each in part.get("normalizers") or part.get("pretokenizers") or []:
            yield from _steps(each)
    elif part:
        yield part


def _splitter_name(steps: list[dict[str, Any]]) -> str:
    rules = tuple(step.get("pattern", {}).get("Regex", step["type"]) for step in steps if step.get("use_regex", True))
    if not rules:
        return "gpt-2"  # Only the tokenizer of single bytes splits nothing, and without merges any rule serves.
    if rules not in _SPLITTERS or any(step.get("add_prefix_space") for step in steps):
        raise CommandError("llama.cpp does not know how this model's tokenizer splits words; use --out")
    return _SPLITTERS[rules]


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], size: int) -> None:
    model = tokenizer["model"]
    tokens = [f"[PAD{number}]" for number in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, number in model["vocab"].items():
        if number < size:
            is_byte = model.get("byte_fallback") and _BYTE_TOKEN.fullmatch(text)
            tokens[number], kinds[number] = text, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", []):
        if added["id"] < size:
            tokens[added["id"]] = added["content"]
            kinds[added["id"]] = gguf.TokenType.CONTROL if added.get("special") else gguf.TokenType.USER_DEFINED
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)

    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    steps = [*_steps(tokenizer.get("pre_tokenizer"))]
    if any(step["type"] == "ByteLevel" for step in steps):
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_splitter_name(steps))
        # llama.cpp insists on a merge. Byte-level text never holds these characters, so this one never applies.
        writer.add_token_merges([" ".join(merge) for merge in merges] or ["\u2581 \u2581"])
        return
    # In the style of SentencePiece, the pair whose union has the highest score merges first.
    scores = {"".join(merge): -float(rank) for rank, merge in reversed([*enumerate(merges)])}
    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    writer.add_token_scores([scores.get(token, -float(len(merges))) for token in tokens])
    steps += _steps(tokenizer.get("normalizer"))
    writer.add_add_space_prefix(
        any(s["type"] == "Prepend" or s.get("prepend_scheme", "never") != "never" for s in steps)
    )
    if model.get("unk_token") in model["vocab"]:
        writer.add_unk_token_id(model["vocab"][model["unk_token"]])


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(read_text(path)) if path.exists() else {}


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _read_json(folder / "tokenizer.json")
    if not tokenizer:
        raise CommandError("--gguf needs the model's tokenizer.json, which `save_pretrained` in transformers writes")
    _add_vocabulary(writer, tokenizer, config["vocabulary"])

    start = config["prefix"][0] if config["prefix"] else config["start_token"]
    writer.add_add_bos_token(bool(config["prefix"]))
    if start is not None:
        writer.add_bos_token_id(start)
    # The template's end token comes first, because llama.cpp passes that one to the template.
    settings = _read_json(folder / "tokenizer_config.json")
    end = settings.get("eos_token")
    text = end["content"] if isinstance(end, dict) else end
    ends = [added["id"] for added in tokenizer.get("added_tokens", []) if added["content"] == text]
    adders = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
    for add, token in zip(adders, dict.fromkeys(ends + config["end_tokens"]), strict=False):
        add(token)

    template_file = folder / "chat_template.jinja"
    if template := read_text(template_file) if template_file.exists() else settings.get("chat_template"):
        writer.add_chat_template(template)

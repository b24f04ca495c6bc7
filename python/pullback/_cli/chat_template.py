"""A model's chat template and special tokens, rendered with the variables and functions that `transformers` offers."""

import datetime
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
import jinja2.utils

from .data_file import read_text
from .error import CommandError, ExampleError
from .formats import Message
from .needs import Needs

_TOKEN_ROLES = ("bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token")
_ADDED_TOKENS = re.compile(r'"added_tokens"\s*:\s*(?=\[)')


class ChatTemplate:
    def __init__(self, sources: dict[str, str], named_tokens: dict[str, str], special: set[str], date: str) -> None:
        """`sources` holds the template "default" and perhaps "tool_use". It is empty if the model has none."""
        self.end_token = named_tokens.get("eos_token", "")
        # The longest comes first, so that it wins. `(?!)` matches nothing, for a model without special tokens.
        self.special_token = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)")
        self._sources = sources
        self._named_tokens = named_tokens
        self._environment = _sandbox(datetime.datetime.fromisoformat(date))
        self._compiled: dict[str, jinja2.Template] = {}

    def exists(self) -> bool:
        return "default" in self._sources

    def render(self, messages: list[Message], variables: dict[str, Any], *, add_generation_prompt: bool = False) -> str:
        if not self.exists():
            raise ExampleError("the model has no chat template to lay this chat out; name a Jinja file with --template")
        name = "tool_use" if variables.get("tools") and "tool_use" in self._sources else "default"
        if name not in self._compiled:
            self._compiled[name] = self._compile(self._sources[name])
        given = {"tools": None, "documents": None, **self._named_tokens, **variables}
        try:
            return self._compiled[name].render(given, messages=messages, add_generation_prompt=add_generation_prompt)
        except Exception as error:  # noqa: BLE001 (a template is a program, and can raise anything)
            cause = " ".join(str(error).split()) or type(error).__name__
            raise ExampleError(f"the chat template rejects this chat: {cause}") from None

    def _compile(self, source: str) -> jinja2.Template:
        try:
            return self._environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise CommandError(f"line {error.lineno} of the chat template is not valid: {error.message}") from None


def read_chat_template(needs: Needs, model_folder: str) -> ChatTemplate:
    """--template comes first, then the overlay's files, and then the model's."""
    folders = [Path(folder) for folder in (needs.overlay, model_folder) if folder]
    for folder in folders:
        if not folder.is_dir():
            raise CommandError(f"{folder} is not a folder")
    config = _read_object(folders, "tokenizer_config.json")
    older = _read_object(folders, "special_tokens_map.json")
    roles = older | config if "added_tokens_decoder" in config else config | older
    try:
        named = {role: _content(roles[role]) for role in _TOKEN_ROLES if roles.get(role)}
        added = [*_added_tokens(folders), *(config.get("added_tokens_decoder") or {}).values()]
        special = {_content(token) for token in added if token.get("special")}
        special |= {*named.values(), *map(_content, roles.get("additional_special_tokens") or [])}
        # GPT-2's files leave its one special token to the defaults of the tokenizer's class.
        if "eos_token" not in roles and ("<|endoftext|>" in special or _find(folders, "merges.txt")):
            named = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>") | named
            special.add("<|endoftext|>")
        sources = {"default": read_text(needs.template)} if needs.template else next(_template_sources(folders), {})
    except (AttributeError, KeyError, TypeError, ValueError):
        raise CommandError(f"the special tokens or the chat template in {folders[0]} are malformed") from None
    return ChatTemplate(sources, named, special - {""}, needs.date)


def _template_sources(folders: list[Path]) -> Iterator[dict[str, str]]:
    for folder in folders:
        if (file := folder / "chat_template.jinja").exists():
            yield {"default": read_text(file)}
        elif isinstance(stored := _read_object([folder], "tokenizer_config.json").get("chat_template"), str):
            yield {"default": stored}
        elif stored:
            yield {entry["name"]: str(entry["template"]) for entry in stored}


def _added_tokens(folders: list[Path]) -> list[Any]:
    """Parses only this list, because the rest of tokenizer.json can take a second."""
    text = read_text(file) if (file := _find(folders, "tokenizer.json")) else ""
    found = _ADDED_TOKENS.search(text)
    return json.JSONDecoder().raw_decode(text, found.end())[0] if found else []


def _content(token: Any) -> str:
    return token if isinstance(token, str) else str(token["content"])


def _find(folders: list[Path], name: str) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).exists()), None)


def _read_object(folders: list[Path], name: str) -> dict[str, Any]:
    if not (file := _find(folders, name)):
        return {}
    try:
        value = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise CommandError(f"{file} must hold an object")
    return value


def _sandbox(date: datetime.datetime) -> jinja2.Environment:
    """A template comes with a model, so it is a stranger's program."""

    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols]
    )
    # Jinja's own filter is for web pages: it sorts keys and escapes angle brackets.
    environment.filters["tojson"] = lambda value, ensure_ascii=False, indent=None, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, **options
    )
    environment.globals |= {
        "raise_exception": raise_exception,
        "strftime_now": lambda layout: date.strftime(layout),  # noqa: PLW0108 (hides the date's other methods)
        "dict": lambda *args, **kwargs: dict(*args, **kwargs),  # noqa: PLW0108 (hides `dict.update` and its like)
        "namespace": _Namespace,
    }
    return environment


class _Namespace(jinja2.utils.Namespace):
    """Keeps a template from defining the attributes through which Python and Jinja treat an object specially."""

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") and name != "__class__":
            raise AttributeError(name)
        return jinja2.utils.Namespace.__getattribute__(self, name)


class _GenerationTag(jinja2.ext.Extension):
    """Some templates wrap answers in `{% generation %}`. Answers are found without it, so it only renders its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)

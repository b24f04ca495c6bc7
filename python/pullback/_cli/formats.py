"""The formats in which people write examples, each turned into a chat, a plain text or a preference."""

import json
import os
from typing import Any, NamedTuple

from .error import ExampleError

Message = dict[str, Any]

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "tool": "tool",
    "ipython": "tool",
    "observation": "tool",
}
# Templates read a model's reasoning under any of these names.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


class Chat(NamedTuple):
    messages: list[Message]
    variables: dict[str, Any]
    """What else the template is given, such as `tools`."""
    context: int = 0
    """How many of the first messages are only a prompt, even if they are the assistant's."""


class PlainText(NamedTuple):
    """Text that no template lays out."""

    prompt: str
    completion: str


class Preference(NamedTuple):
    chosen: Chat | PlainText
    rejected: Chat | PlainText


def parse_example(record: Any) -> Chat | PlainText | Preference:
    """Data sets often hold an example in several formats at once, so the one that says the most is taken."""
    fields = _fields(record, "an example")
    for key in ("image", "images", "audio", "audios", "videos"):
        if fields.get(key):
            raise ExampleError(f'it has "{key}", and Pullback trains only on text')
    if "chosen" in fields or "rejected" in fields:
        return _preference(fields)
    if "messages" in fields or "conversations" in fields:
        return _chat(fields, _prompt_messages(fields))
    if "instruction" in fields:
        prompt = _prompt_messages(fields)
        return _chat(fields, prompt, [{"role": "assistant", "content": _string(fields, "output")}], context=0)
    if "completion" in fields or ("prompt" in fields and "text" not in fields):
        if fields.get("label") is False:
            raise ExampleError('its "label" is false; to train against an answer, give "chosen" and "rejected"')
        return _completed(fields, "completion", _required(fields, "prompt"))
    if "text" in fields:
        return PlainText("", _string(fields, "text"))
    found = ", ".join(f'"{key}"' for key in list(fields)[:8]) or "nothing"
    raise ExampleError(
        'an example needs "messages", "conversations", "instruction" with "output", "prompt" with "completion", '
        f'"chosen" with "rejected", or "text", but this one has {found}'
    )


def _preference(fields: dict[str, Any]) -> Preference:
    chosen, rejected = _required(fields, "chosen"), _required(fields, "rejected")
    prompt = fields.get("prompt")
    if isinstance(chosen, list) and isinstance(rejected, list):
        pair = _messages(chosen, "chosen"), _messages(rejected, "rejected")
        # Where both are whole chats, the prompt is the turns that they share, and any other copy of it is ignored.
        if pair[0][0]["role"] != "assistant":
            shared = 0
            while shared + 1 < min(map(len, pair)) and pair[0][shared] == pair[1][shared]:
                shared += 1
            if shared or prompt is None:
                return Preference(*(_chat(fields, chat[:shared], chat[shared:]) for chat in pair))
    if fields.keys() & {"messages", "conversations", "instruction"}:
        prompt = _prompt_messages(fields)
    elif prompt is None and isinstance(chosen, str) and isinstance(rejected, str):
        prompt = os.path.commonprefix([chosen, rejected])  # noqa: RUF071 (these are not paths)
        if not prompt.strip():
            raise ExampleError('"prompt" is missing, and "chosen" and "rejected" do not start with a shared one')
        return Preference(PlainText(prompt, chosen[len(prompt) :]), PlainText(prompt, rejected[len(prompt) :]))
    elif prompt is None:
        raise ExampleError('"prompt" is missing')
    return Preference(_completed(fields, "chosen", prompt), _completed(fields, "rejected", prompt))


def _completed(fields: dict[str, Any], key: str, prompt: Any) -> Chat | PlainText:
    """Two strings are a plain text. If either is made of messages, the other is one message."""
    completion = _required(fields, key)
    if isinstance(prompt, str) and isinstance(completion, str):
        if fields.get("system") or fields.get("tools"):
            raise ExampleError('a "prompt" that is a string gets no template, so it cannot have "system" or "tools"')
        return PlainText(prompt, completion)
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}]
    if isinstance(completion, str):
        completion = {"role": "assistant", "content": completion}
    answer = _messages([completion] if isinstance(completion, dict) else completion, key)
    return _chat(fields, _messages(prompt, "prompt"), answer)


def _prompt_messages(fields: dict[str, Any]) -> list[Message]:
    """The turns of `messages`, of ShareGPT's `conversations`, or of Alpaca's fields up to the answer."""
    for key in ("messages", "conversations"):
        if key in fields:
            return _messages(fields[key], key)
    messages = []
    history = fields.get("history", [])
    match history:
        case [*pairs] if all(isinstance(pair, list) and list(map(type, pair)) == [str, str] for pair in pairs):
            for asked, answered in pairs:
                messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
        case _:
            raise ExampleError('"history" must be a list of pairs of strings')
    parts = _string(fields, "instruction"), _string(fields, "input") if "input" in fields else ""
    return [*messages, {"role": "user", "content": "\n\n".join(part for part in parts if part.strip())}]


def _chat(
    fields: dict[str, Any], prompt: list[Message], answer: list[Message] | None = None, context: int | None = None
) -> Chat:
    """Unless `context` says otherwise, `prompt` is not learned from if there is an `answer`."""
    if fields.get("system"):
        system = {"role": "system", "content": _string(fields, "system")}
        if not prompt or prompt[0]["role"] != "system":
            prompt = [system, *prompt]
        elif prompt[0]["content"] != system["content"]:
            raise ExampleError('it has both "system" and a system message, and they differ')
    variables = fields.get("chat_template_kwargs", {})
    if not isinstance(variables, dict):
        raise ExampleError(f'"chat_template_kwargs" must be an object, not {_kind(variables)}')
    for key in ("tools", "documents"):
        if value := _decoded(fields.get(key) or None, f'"{key}"'):
            if not isinstance(value, list):
                raise ExampleError(f'"{key}" must be a list, not {_kind(value)}')
            variables = variables | {key: value}
    if context is None:
        context = len(prompt) if answer else 0
    return Chat([*prompt, *(answer or [])], variables, context)


def _messages(value: Any, key: str) -> list[Message]:
    if not isinstance(value, list) or not value:
        raise ExampleError(f'"{key}" must be a list of messages, not {_kind(value)}')
    messages = []
    for number, message in enumerate(value, 1):
        try:
            messages.append(_message(message))
        except ExampleError as error:
            raise ExampleError(f'message {number} of "{key}": {error}') from None
    return messages


def _message(value: Any) -> Message:
    message = _fields(value, "a message")
    for sharegpt, usual in (("from", "role"), ("value", "content")):
        if sharegpt in message and usual not in message:
            message[usual] = message.pop(sharegpt)
    role = _string(message, "role")
    message["role"] = _ROLES.get(role.strip().lower())
    if message["role"] is None:
        raise ExampleError(f"the role {role!r} is none of system, user, assistant and tool")
    if "function_call" in message:
        raise ExampleError('write its "function_call" as one of "tool_calls"')
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = _tool_calls(calls)
        message.setdefault("content", "")
    content = message.get("content")
    message["content"] = "".join(map(_text_part, content)) if isinstance(content, list) else _string(message, "content")
    if reasoning := next((_string(message, key) for key in REASONING_KEYS if message.get(key)), None):
        message |= dict.fromkeys(REASONING_KEYS, reasoning)
    if message.get("weight", 1) not in (0, 1):
        raise ExampleError('"weight" must be 0 or 1')
    return message


def _text_part(part: Any) -> str:
    """Most templates would print a list as Python does, so the parts of a message are joined into a string."""
    match part:
        case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return text
        case {"type": str(kind)} if kind != "text":
            raise ExampleError(f"its content has a part of type {kind!r}, and Pullback trains only on text")
    raise ExampleError('each part of its content must be {"type": "text", "text": ...}')


def _tool_calls(calls: Any) -> list[Any]:
    """OpenAI's format has the arguments as a string of JSON, and templates expect an object."""
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ExampleError('"tool_calls" must be a list of objects')
    for call in calls:
        function = call.get("function", call)
        if not isinstance(function, dict) or "name" not in function:
            raise ExampleError('each of "tool_calls" needs a function with a "name"')
        function["arguments"] = _decoded(function.get("arguments") or {}, '"arguments"')
    return calls


def _fields(value: Any, what: str) -> dict[str, Any]:
    """Tables that are exported as JSON give every row every key, so null counts as absent."""
    if not isinstance(value, dict):
        raise ExampleError(f"{what} must be an object, not {_kind(value)}")
    return {key.strip().lower(): member for key, member in value.items() if member is not None}


def _required(fields: dict[str, Any], key: str) -> Any:
    if key not in fields:
        raise ExampleError(f'"{key}" is missing')
    return fields[key]


def _string(fields: dict[str, Any], key: str) -> str:
    value = _required(fields, key)
    if not isinstance(value, str):
        raise ExampleError(f'"{key}" must be a string, not {_kind(value)}')
    return value


def _decoded(value: Any, name: str) -> Any:
    """The value, or the one that it holds if it is a string of JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ExampleError(f"{name} is a string that is not valid JSON: {error}") from None


def _kind(value: Any) -> str:
    if isinstance(value, list):
        return "a list" if value else "an empty list"
    return "an object" if isinstance(value, dict) else "a string" if isinstance(value, str) else json.dumps(value)

"""Lays examples out as text with marked answers, in the format that `apps/data/examples.h` describes.

A template does not say where an answer is. So each one is found as the model meets it in a chat: it is what the
template writes after the prompt for that turn, up to the token that ends the turn.
"""

import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .chat_template import ChatTemplate
from .data_file import read_records
from .error import CommandError, ExampleError
from .formats import REASONING_KEYS, Chat, Message, PlainText, Preference, parse_example

# This goes inside each special token that a message spells, and so carries that place through the template. It is half
# of a surrogate pair, which no valid text has.
_BREAK = "\udb9d"
_ESCAPED_BREAK = re.compile(r"\\udb9d(?!\\ud[c-f])")
# The content of a message whose place in a rendered chat is sought.
_PROBE = "PullbackProbe"
# So many characters tell the header of an answer, such as "[/INST]", from the end of another turn.
_HEADER_LENGTH = 7


class _Sequence(NamedTuple):
    text: str
    answers: list[int]
    """Where each labelled stretch begins and ends, in characters."""
    plain: bool = False

    def to_json(self) -> dict[str, Any]:
        def offsets(pieces: list[str]) -> list[int]:
            return list(itertools.accumulate(len(piece.replace(_BREAK, "").encode()) for piece in pieces))

        return {
            "text": self.text.replace(_BREAK, ""),
            "answers": offsets([self.text[begin:end] for begin, end in itertools.pairwise([0, *self.answers])]),
            "breaks": offsets(self.text.split(_BREAK)[:-1]),
            "plain": self.plain,
        }


def render_file(path: str, encoding: str | None, template: ChatTemplate) -> Iterator[bytes]:
    """Yields a line for each example."""
    renderer = Renderer(template)
    has_preferences = None
    for place, record in read_records(path, encoding):
        try:
            example = parse_example(record)
            if has_preferences is None:
                has_preferences = isinstance(example, Preference)
            elif has_preferences != isinstance(example, Preference):
                raise ExampleError('either every example of a file has "chosen" and "rejected", or none has')
            yield renderer.example_line(example)
        except ExampleError as error:
            raise CommandError(f"{place}: {error}") from None
        except RecursionError:
            raise CommandError(f"{place}: the example is nested too deeply") from None
    if has_preferences is None:
        raise CommandError(f"{path} has no examples")


class Renderer:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._shown: set[str] = set()  # The parts of a chat that the template has been seen to show.
        self._turn_end: str | None = None  # The first special token after an answer, once one has been rendered.

    def example_line(self, example: Chat | PlainText | Preference) -> bytes:
        if isinstance(example, Preference):
            sequences = [self._only_sequence(example.chosen), self._only_sequence(example.rejected)]
        else:
            sequences = self._sequences(example)
        line = {"preference": isinstance(example, Preference), "sequences": [part.to_json() for part in sequences]}
        return _line(line | {"turn_end": self._turn_end})

    def prompt_line(self, messages: list[Message]) -> bytes:
        """The chat so far, and the start of the assistant's next turn."""
        chat = self._protect(Chat(messages, {}))
        self._check_nothing_is_dropped(chat)
        return _line(_Sequence(self._render(chat, len(messages), add_generation_prompt=True), []).to_json())

    def _only_sequence(self, example: Chat | PlainText) -> _Sequence:
        sequences = self._sequences(example)
        if not sequences:
            raise ExampleError('"chosen" and "rejected" each need an answer')
        if len(sequences) > 1:
            raise ExampleError('this template rewrites earlier turns, so "chosen" and "rejected" must be one turn each')
        return sequences[0]

    def _sequences(self, example: Chat | PlainText) -> list[_Sequence]:
        if isinstance(example, Chat):
            return self._chat_sequences(self._protect(example))
        text = _valid(example.prompt + example.completion)
        if not text.strip():
            return []
        if not example.completion.rstrip().endswith(self._template.end_token):
            text += self._template.end_token
        return [_Sequence(text, [len(example.prompt), len(text)], plain=True)]

    def _chat_sequences(self, chat: Chat) -> list[_Sequence]:
        """An answer shares the sequence of a later one if that has the same text up to the answer's end."""
        self._check_nothing_is_dropped(chat)
        sequences: list[_Sequence] = []
        for turn in reversed(range(chat.context, len(chat.messages))):
            message = chat.messages[turn]
            if message["role"] != "assistant" or message.get("weight") == 0:
                continue
            if self._turn_end is None:
                after = self._special_tokens(self._render_probe(chat, turn).rpartition(_PROBE)[2])
                self._turn_end = after[0].group() if after else ""
            prompt, answer = self._prompt_and_answer(chat, turn)
            text = prompt + self._through_end_token(answer)
            later = next((sequence for sequence in sequences if sequence.text.startswith(text)), None)
            if later is None:
                sequences.insert(0, _Sequence(text, [len(prompt), len(text)]))
            else:
                later.answers[:0] = [len(prompt), min(len(text), later.answers[0])]
        return sequences

    def _prompt_and_answer(self, chat: Chat, turn: int) -> tuple[str, str]:
        whole = self._render(chat, turn + 1)
        # Templates need not accept a chat without messages, so an opening answer has no prompt to compare with.
        prompt = self._render(chat, turn, add_generation_prompt=True) if turn else ""
        if prompt and whole.startswith(prompt) and self._writes_generation_prompt(chat, turn, prompt):
            return prompt, whole[len(prompt) :]

        # Otherwise the answer begins where another answer would differ from it.
        before_probe = self._render_probe(chat, turn).rpartition(_PROBE)[0]
        head = os.path.commonprefix([whole, before_probe])  # noqa: RUF071 (these are not paths)
        answer = whole[len(head) :]
        # If the prompt ends as that head does, the answer follows the prompt, with any space that the template puts
        # before it. The two may differ further up: some templates show the system message only in a last user's turn.
        stem = head.rstrip()
        if prompt and prompt.rstrip().endswith(stem[-_HEADER_LENGTH:]):
            space = head[len(stem) :].removeprefix(prompt[len(prompt.rstrip()) :])
            head, answer = prompt, space + answer
        return head, answer

    def _render_probe(self, chat: Chat, turn: int) -> str:
        """The chat through `turn`, with `_PROBE` as that answer."""
        probe = chat._replace(messages=[*chat.messages[:turn], {"role": "assistant", "content": _PROBE}])
        text = self._render(probe, turn + 1)
        if _PROBE not in text:
            raise ExampleError("the chat template leaves out the assistant's turns")
        return text

    def _writes_generation_prompt(self, chat: Chat, turn: int, prompt: str) -> bool:
        """Whether `prompt` is known to end with the header of the assistant's turn, which is no part of an answer."""
        if "the generation prompt" not in self._shown and prompt != self._render(chat, turn):
            self._shown.add("the generation prompt")
        return "the generation prompt" in self._shown

    def _through_end_token(self, answer: str) -> str:
        """Drops what a template writes after the token that ends a turn, such as a newline."""
        if not self._turn_end:
            return answer
        tokens = self._special_tokens(answer)
        # A call of a tool may end with another token than the usual one.
        ends = [token for token in tokens if token.group() == self._turn_end] or tokens
        return answer[: ends[-1].end()] if ends else answer

    def _check_nothing_is_dropped(self, chat: Chat) -> None:
        """A template silently ignores what it does not know. Each kind of part is tried once, by changing it."""

        def check(part: str, length: int, changed: Chat) -> None:
            if part not in self._shown and self._render(changed, length) == self._render(chat, length):
                raise ExampleError(f"the chat template leaves out {part}; remove that, or name another with --template")
            self._shown.add(part)

        def check_message(part: str, turn: int, length: int, **changes: Any) -> None:
            if part not in self._shown:
                changed = {key: value for key, value in (chat.messages[turn] | changes).items() if value is not None}
                check(
                    part, length, chat._replace(messages=[*chat.messages[:turn], changed, *chat.messages[turn + 1 :]])
                )

        roles = [message["role"] for message in chat.messages]
        # Some templates show tools and the system message only while the user's turn is the last.
        asked = roles.index("user") + 1 if "user" in roles else len(roles)
        for key in ("tools", "documents"):
            if chat.variables.get(key):
                check(f'"{key}"', asked, chat._replace(variables=chat.variables | {key: None}))
        for turn, message in enumerate(chat.messages):
            length = max(turn + 1, asked)
            if message["role"] != "assistant":
                later = " after the first" if message["role"] == "system" and turn else ""
                check_message(f"{message['role']} messages{later}", turn, length, content=_PROBE)
                continue
            if "tool_calls" in message:
                check_message('"tool_calls"', turn, length, tool_calls=None)
            if message.get("reasoning_content"):
                check_message("reasoning", turn, length, **dict.fromkeys(REASONING_KEYS))

    def _render(self, chat: Chat, length: int, *, add_generation_prompt: bool = False) -> str:
        """The first `length` messages."""
        text = self._template.render(
            chat.messages[:length], chat.variables, add_generation_prompt=add_generation_prompt
        )
        return _ESCAPED_BREAK.sub(_BREAK, text)  # A template may print a string as JSON or as Python would.

    def _special_tokens(self, text: str) -> list[re.Match[str]]:
        return list(self._template.special_token.finditer(text))

    def _protect(self, chat: Chat) -> Chat:
        """Puts a `_BREAK` into every special token that any string of the chat spells."""

        def protect(value: Any) -> Any:
            if isinstance(value, dict):
                return {protect(key): protect(member) for key, member in value.items()}
            if isinstance(value, list):
                return [protect(element) for element in value]
            if not isinstance(value, str):
                return value
            cuts = [0]
            while found := self._template.special_token.search(value, cuts[-1]):
                cuts.append(found.start() + 1)
            _valid(value)
            return _BREAK.join(value[begin:end] for begin, end in itertools.pairwise([*cuts, len(value)]))

        return chat._replace(messages=protect(chat.messages), variables=protect(chat.variables))


def _valid(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ExampleError(f"the text has {text[error.start]!a}, which is only half of a character") from None
    return text


def _line(value: dict[str, Any]) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode() + b"\n"

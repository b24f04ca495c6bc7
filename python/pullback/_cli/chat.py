"""`pullback chat`, which renders each turn and has the native program, running as a child, answer it.

The child first prints {"ready": true}. For each prompt that it reads, it prints lines of {"text": ...} and then
{"end": "token" or "length"}, or else {"error": ...}. It reports a failure to load on standard error itself.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from .chat_template import read_chat_template
from .error import CommandError, ExampleError
from .formats import Message
from .native import fetch_model, replace_process
from .needs import PROGRAM, needs_of
from .rendering import Renderer


def chat(arguments: list[str]) -> int:
    """Returns the exit status."""
    try:
        return _chat(arguments)
    except KeyboardInterrupt:
        print()
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader of the answers has gone, and Python would complain when it flushes them on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except ExampleError as error:
        raise CommandError(str(error)) from None


def _chat(arguments: list[str]) -> int:
    needs = needs_of("chat", arguments)
    if needs is None:
        replace_process(["chat", *arguments])  # The program prints the help, or says what is wrong.
    folder, flags = fetch_model(needs)
    template = read_chat_template(needs, folder)
    if not template.exists():
        raise CommandError(
            f"{needs.overlay or needs.model} has no chat template; `pullback train --template FILE` saves one with "
            "its result, and `pullback generate` needs none"
        )
    renderer = Renderer(template)
    messages: list[Message] = [] if needs.system is None else [{"role": "system", "content": needs.system}]
    child = _Child([*flags, "chat", *arguments])
    try:
        child.receive()
        for question in _questions():
            messages.append({"role": "user", "content": question})
            child.send(renderer.prompt_line(messages))
            messages.append({"role": "assistant", "content": _show_answer(child)})
    except EOFError:
        return child.failure_status()
    finally:
        child.stop()
    return 0


class _Child:
    def __init__(self, arguments: list[str]) -> None:
        # In a group of its own, the child does not get the terminal's Ctrl-C, and so has nothing to say about it.
        self._process = subprocess.Popen(
            [PROGRAM, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        )
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._prompts, self._replies = self._process.stdin, self._process.stdout

    def send(self, line: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` notices that the child has ended.
            self._prompts.write(line)
            self._prompts.flush()

    def receive(self) -> dict[str, Any]:
        """Raises EOFError if the child has ended."""
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        reply = json.loads(line)
        if "error" in reply:
            raise CommandError(reply["error"])
        return reply

    def failure_status(self) -> int:
        status = self._process.wait()
        if status < 0:
            raise CommandError(f"the model's process was ended by {signal.Signals(-status).name}", status=128 - status)
        return status or 1

    def stop(self) -> None:
        self._process.kill()  # It has nothing to save.
        self._process.communicate()


def _questions() -> Iterator[str]:
    """The user's lines, without the blank ones."""
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    if interactive:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401, PLC0415 (importing it gives `input` editing and a history)
    while True:
        try:
            line = input("> " if interactive else "")
            line.encode()
        except EOFError:
            if interactive:
                print()
            return
        except UnicodeError:
            raise CommandError(f"the message is not valid {sys.stdin.encoding}") from None
        if question := line.removeprefix("\ufeff").strip():
            yield question


def _show_answer(child: _Child) -> str:
    answer = ""
    while "end" not in (reply := child.receive()):
        # SentencePiece starts the first word with a space too.
        text = reply["text"] if answer else reply["text"].lstrip(" ")
        answer += text
        _show(text)
    _show(" [cut short]\n" if reply["end"] == "length" and sys.stdout.isatty() else "\n")
    return answer


def _show(text: str) -> None:
    """A model can write any character, and a terminal would obey the control characters."""
    if sys.stdout.isatty():
        text = "".join("\ufffd" if (c < " " or "\x7f" <= c < "\xa0") and c not in "\t\n" else c for c in text)
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()

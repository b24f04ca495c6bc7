"""Python's side of `chat` and of `--data`, with a stand-in for the native program."""

import json
import signal
import subprocess
import sys

import pytest

# It answers a prompt with the prompt's text, and prints what it was given to train on.
STAND_IN = """
import json, sys
if sys.argv[1] == "--print-needs":
    data = [list(b"data\\xff")] if "train" in sys.argv else []
    needs = {"model": "model", "overlay": None, "data": data, "template": None, "date": "2031-02-03", "encoding": None}
    print(json.dumps(needs | {"system": "S"}))
elif "--rendered" in sys.argv:
    path = sys.argv[sys.argv.index("--rendered") + 1]
    print(open(path).read() + open(path).read(), end="")
elif "--broken" in sys.argv:
    sys.exit("pullback: error: no weights")
else:
    print('{"ready": true}', flush=True)
    for line in sys.stdin:
        text = json.loads(line)["text"]
        replies = [{"text": " "}, {"text": text}, {"end": "token"}] if len(text) < 50 else [{"error": "it is too long"}]
        print(*map(json.dumps, replies), sep="\\n", flush=True)
"""
COMMAND = """
import sys, pullback._cli as cli
cli.needs.PROGRAM = cli.native.PROGRAM = "./program"
sys.exit(cli.main())
"""
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}({{ m.content }}){% endfor %}{{ 'a(' if add_generation_prompt }}"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "program").write_text(f"#!{sys.executable}{STAND_IN}")
    (tmp_path / "program").chmod(0o755)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/chat_template.jinja").write_text(TEMPLATE)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return lambda *arguments: subprocess.Popen([sys.executable, "-c", COMMAND, *arguments], cwd=tmp_path, **pipes)


def finish(process, typed=b""):
    output, errors = process.communicate(typed, timeout=60)
    return process.returncode, output.decode(), errors.decode()


def test_each_prompt_holds_the_chat_so_far(start):
    first = "s(S)u(é)a("
    assert finish(start("chat"), "\ufeffé\r\n\nb".encode()) == (0, f"{first}\n{first}{first})u(b)a(\n", "")


def test_a_chat_that_no_longer_fits_ends_with_the_programs_message(start):
    assert finish(start("chat"), b"a" * 50) == (1, "", "pullback: error: it is too long\n")


def test_a_failure_to_load_is_reported_once(start):
    assert finish(start("chat", "--broken"), b"a") == (1, "", "pullback: error: no weights\n")


def test_a_model_without_a_template_cannot_chat(start, tmp_path):
    (tmp_path / "model/chat_template.jinja").unlink()
    status, _, errors = finish(start("chat"))
    assert status == 1 and "--template" in errors


def test_ctrl_c_ends_a_chat_quietly(start):
    with start("chat") as process:
        process.stdin.write(b"a\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"s(S)u(a)a(\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(timeout=60), process.stderr.read()) == (130, b"")


def test_rendered_examples_can_be_read_again_and_again(start, tmp_path):
    (tmp_path / "data\udcff").write_text('{"text": "a"}')
    _, output, _ = finish(start("train"))
    assert [json.loads(line)["sequences"][0]["text"] for line in output.splitlines()] == ["a", "a"]

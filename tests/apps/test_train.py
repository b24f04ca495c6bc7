"""What `pullback train` computes, shows and writes."""

import contextlib
import json
import math
import os
import pty
import re
import subprocess
from xml.etree import ElementTree

import pytest
from cli_support import TINY, command, log_of, succeed, weights_of


def test_learns_and_ends_with_the_validation_loss(text, tmp_path):
    output = succeed("train", "--text", text, *TINY, "--steps", 200, "--batch", 16, "--lr", 5e-3, "--out", tmp_path)
    log = log_of(tmp_path)
    assert [record["step"] for record in log] == list(range(1, 201))
    assert log[0]["loss"] == pytest.approx(math.log(256), abs=0.1)
    assert log[-1]["validation_loss"] < 1
    assert output.endswith(f"\nvalidation loss: {log[-1]['validation_loss']:.4f}\n")
    assert re.search(r"^step 200/200  loss [\d.]+  [\d,]+ tokens/s  \d+ MiB  0:00 left$", output, re.MULTILINE)
    assert "sample:" in output
    assert "\r" not in output
    assert "\x1b" not in output


def test_needs_no_files_and_keeps_each_run(tmp_path):
    for seed in (1, 2):
        succeed("train", "--steps", 2, "--seed", seed, cwd=tmp_path)
    assert weights_of(tmp_path / "out/run-1") != weights_of(tmp_path / "out/run-2")
    latest = succeed("generate", "--seed", 0, cwd=tmp_path)
    assert latest == succeed("generate", tmp_path / "out/run-2", "--seed", 0)


def test_draws_a_bar_on_a_terminal(text, tmp_path):
    ours, theirs = pty.openpty()
    arguments = command("train", "--text", text, *TINY, "--steps", 5, "--out", tmp_path)
    process = subprocess.Popen(arguments, stdout=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(4096):
            shown += piece
    assert process.wait() == 0
    assert re.search(rb"\r\x1b\[K\[=+\] step 5/5 .* left\r\n", shown)


def test_loss_curve_is_xml_whatever_the_folder_is_called(text, tmp_path):
    folder = tmp_path / "<a> & 'é'"
    succeed("train", "--text", text, *TINY, "--steps", 5, "--out", folder)
    picture = ElementTree.parse(folder / "loss.svg")
    assert picture.find("{*}title").text == str(folder)
    assert [len(line.get("points").split()) for line in picture.findall(".//{*}polyline")] == [5, 1]


def test_accumulation_matches_one_large_batch(text, tmp_path):
    for name, batch, parts in (("whole", 6, 1), ("parts", 2, 3)):
        flags = ("--steps", 5, "--batch", batch, "--accumulate", parts)
        succeed("train", "--text", text, *TINY, *flags, "--out", tmp_path / name)
    for whole, parts in zip(log_of(tmp_path / "whole"), log_of(tmp_path / "parts"), strict=True):
        assert parts["loss"] == pytest.approx(whole["loss"], rel=1e-4)
        assert parts["grad_norm"] == pytest.approx(whole["grad_norm"], rel=1e-3)


def test_never_trains_on_the_held_out_part(tmp_path):
    for name, ending in (("first", "x"), ("second", "y")):
        (tmp_path / f"{name}.txt").write_text("abc" * 6 + ending * 2)
        succeed("train", "--text", tmp_path / f"{name}.txt", *TINY, "--steps", 10, "--out", tmp_path / name)
    assert weights_of(tmp_path / "first") == weights_of(tmp_path / "second")


@pytest.mark.parametrize(
    ("encoding", "flag"),
    [
        ("utf-8-sig", None),
        ("utf-16", None),
        ("utf-32", None),
        ("utf-16", "cp1252"),
        ("utf-16-le", "utf-16le"),
        ("utf-16-be", "UTF-16BE"),
    ],
)
def test_windows_text_in_two_files_trains_like_its_clean_form(text, tmp_path, encoding, flag):
    clean = text.read_text(encoding="utf-8")
    files = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for file, part in zip(files, (clean[:1000], clean[1000:]), strict=True):
        file.write_text(part, encoding=encoding, newline="\r\n")
    succeed("train", "--text", text, *TINY, "--steps", 3, "--out", tmp_path / "clean")
    succeed(
        "train",
        "--text",
        *files,
        *(("--encoding", flag) if flag else ()),
        *TINY,
        "--steps",
        3,
        "--out",
        tmp_path / "windows",
    )
    assert weights_of(tmp_path / "windows") == weights_of(tmp_path / "clean")


@pytest.mark.parametrize(
    ("encoding", "line"), [("windows-1252", "“Café” costs 3 €.\n"), ("shift_jis", "吾輩は猫である。\n")]
)
def test_a_named_encoding_trains_and_prompts_like_utf_8(tmp_path, encoding, line):
    for name in ("utf-8", encoding):
        file = tmp_path / f"{name}.txt"
        file.write_text(line * 20, name)
        succeed("train", "--text", file, "--encoding", name, *TINY, "--steps", 3, "--out", tmp_path / name)
        prompt = ("--prompt-file", file, "--encoding", name)
        assert succeed("generate", tmp_path / name, *prompt, "--tokens", 0) == line * 20 + "\n"
    assert weights_of(tmp_path / encoding) == weights_of(tmp_path / "utf-8")


def test_prints_its_version():
    assert re.fullmatch(r"pullback \d+\.\d+\.\d+\n", succeed("--version"))


def test_brackets_and_commas_are_part_of_a_file_name(text, tmp_path):
    (tmp_path / "[a,b]").write_bytes(text.read_bytes())
    succeed("train", "--text", "[a,b]", "[a,b]", *TINY, "--steps", 1, cwd=tmp_path)


def test_compiled_training_takes_the_same_steps(text, tmp_path):
    flags = ("train", "--text", text, *TINY, "--steps", 10, "--accumulate", 2, "--dropout", 0.1)
    succeed(*flags, "--out", tmp_path / "eager")
    succeed(*flags, "--out", tmp_path / "compiled", "--compile")
    eager, compiled = ([record["loss"] for record in log_of(tmp_path / name)] for name in ("eager", "compiled"))
    assert compiled == pytest.approx(eager, rel=1e-5)


def test_a_fine_tuned_model_keeps_its_generation_config(model, text, tmp_path):
    first = json.loads(succeed("generate", model, "--json", "--temperature", 0, "--tokens", 1).splitlines()[-1])["id"]
    settings = json.dumps({"eos_token_id": [first], "top_p": 0.9})
    (model / "generation_config.json").write_text(settings)
    succeed("train", "--init", model, "--text", text, "--context", 16, "--steps", 0, "--out", tmp_path / "tuned")
    assert (tmp_path / "tuned" / "generation_config.json").read_text() == settings
    assert succeed("generate", tmp_path / "tuned", "--temperature", 0) == "\n"

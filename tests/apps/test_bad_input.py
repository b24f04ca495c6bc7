"""Each bad input gives one line that names the cause, and leaves nothing behind."""

import struct

import pytest
from cli_support import TINY, edit_json, refuse, succeed, weights_of


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty but for white space"),
        (b"too short", "--context 16 needs at least 17"),
        (
            "one\ncafé\n".encode("latin-1") * 50,
            "at line 2, column 4, the byte 0xe9 starts no valid character; name its encoding with --encoding",
        ),
        ("one\n".encode("utf-16-le") * 50, "UTF-16 without a byte-order mark do; name its encoding with --encoding"),
        ("one\n".encode("utf-16")[:-1], "middle of a character; its byte-order mark names that encoding"),
        (b"\x7fELF" + bytes(100), "at line 1, column 5, it holds a NUL"),
    ],
    ids=["missing", "empty", "blank", "short", "latin-1", "unmarked-utf-16", "cut-utf-16", "binary"],
)
def test_bad_text(tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "text").write_bytes(contents)
    assert cause in refuse("train", "--text", tmp_path / "text", *TINY, "--out", tmp_path / "out/a/b/")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--width", 30, "--heads", 4), "multiple of --heads"),
        (("--steps", -1), "--steps"),
        (("--batch", 1.5), "whole number"),
        (("--lr", "nan"), "--lr"),
        (("--lr", "fast"), "--lr"),
        (("--min-lr", 1), "at most --lr"),
        (("--steps", 5, "--warmup", 6), "at most --steps"),
        (("--resume", "--overwrite"), "excludes"),
        (("--out", ""), "the path is empty"),
        (("--encoding", "klingon"), "--encoding: 'klingon' is not an encoding"),
        (("--encoding", ""), "--encoding"),
        (("--encoding", " "), "' ' is not an encoding"),
        (("--encoding", "シフト"), "'シフト' is not an encoding"),
        (("--epochs", 3), "--epochs"),
    ],
)
def test_bad_training_flags(text, tmp_path, flags, cause):
    assert cause in refuse("train", "--text", text, *flags, status=2, cwd=tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--width", 65536, "--layers", 1000), "MiB of memory"),
        (("--held-out", 1e-6), "validation needs"),
        (("--out", "/dev/null/model"), "cannot create the folder"),
        (("--out", "a/b/" + "c" * 300), "cannot create the folder"),
        (("--init", "./absent"), "no such folder"),
    ],
)
def test_runs_that_cannot_start(text, tmp_path, flags, cause):
    assert cause in refuse("train", "--text", text, *flags, cwd=tmp_path)
    assert not any(tmp_path.iterdir())


def test_an_encoding_needs_a_text(tmp_path):
    assert "--text" in refuse("train", "--encoding", "cp1252", status=2, cwd=tmp_path)
    assert not any(tmp_path.iterdir())


def test_nothing_to_resume_or_sample(tmp_path):
    assert "no run to resume" in refuse("train", "--resume", "--out", tmp_path)
    assert "no run to resume" in refuse("train", "--resume", "--threads", 1, "--out", tmp_path / "typo")
    assert "no out/run-N" in refuse("generate", cwd=tmp_path)


def test_a_failed_run_does_not_hide_the_latest_model(text, tmp_path):
    succeed("train", "--text", text, *TINY, "--steps", 1, cwd=tmp_path)
    refuse("train", "--text", text, *TINY, "--lr", 1e38, cwd=tmp_path)
    assert (tmp_path / "out/run-2").exists()
    assert succeed("generate", "--seed", 0, cwd=tmp_path) == succeed("generate", tmp_path / "out/run-1", "--seed", 0)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (("--temperature", -1), 2, "--temperature"),
        (("--tokens", 1.5), 2, "whole number"),
        (("--tokens", "3x"), 2, "whole number"),
        (("--logits", 3), 2, "--json"),
        (("--encoding", "cp1252"), 2, "--prompt-file"),
        (("./extra",), 2, "not expected: ./extra"),
        (("--prompt", b"\xff"), 1, "not valid UTF-8"),
    ],
)
def test_bad_sampling_flags(trained, flags, status, cause):
    assert cause in refuse("generate", trained, *flags, status=status)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"n_layer": 3}, "transformer.h.2.attn.c_attn.bias is missing"),
        ({"n_layer": 1}, "no place for the tensor transformer.h.1"),
        ({"n_positions": 8}, "transformer.wpe.weight has the shape [16, 32], but [8, 32]"),
        ({"n_head": 5}, "multiple of n_head"),
        ({"n_embd": "32"}, 'n_embd is "32"'),
        ({"model_type": "mamba"}, 'model_type is "mamba"'),
        ({"activation_function": "mish"}, 'activation_function is "mish"'),
        ({"add_cross_attention": True}, "add_cross_attention is true"),
        ({"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ({"tie_word_embeddings": False}, "lm_head.weight is missing"),
    ],
)
def test_bad_config(model, changes, cause):
    edit_json(model / "config.json", **changes)
    assert cause in refuse("generate", model)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_truncated_or_missing_file(model, text, tmp_path, name):
    contents = (model / name).read_bytes()
    (model / name).write_bytes(contents[: len(contents) // 2])
    assert name in refuse("train", "--init", model, "--text", text, "--out", tmp_path / "out")
    (model / name).unlink()
    assert name in refuse("generate", model)


def test_a_config_that_is_not_text(model):
    (model / "config.json").write_text("{}", "utf-16-le")
    error = refuse("generate", model)
    assert "config.json is not UTF-8 text: at line 1, column 2" in error and error.endswith("save it as UTF-8")


def test_weights_that_are_not_weights(model):
    (model / "model.safetensors").write_bytes(weights_of(model)[:-4] + struct.pack("<f", float("nan")))
    assert "transformer.wte.weight holds values that are not finite" in refuse("generate", model)
    (model / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refuse("generate", model)


def test_token_that_the_model_lacks(model):
    edit_json(model / "tokenizer.json", added_tokens=[{"id": 256, "content": "<pad>"}])
    assert "'<pad>' the id 256" in refuse("generate", model, "--prompt", "a<pad>")

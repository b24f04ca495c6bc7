"""`pullback export` merges an adapter into its model."""

import pytest
import torch
from cli_support import refuse, succeed
from peft import PeftModel
from tiny_models import load_model


@pytest.mark.parametrize(
    ("family", "flags"),
    [("llama", ("--train-embeddings",)), ("gpt2", ("--dora",)), ("phi3", ()), ("qwen2", ("--dora",))],
)
def test_the_merged_model_has_the_logits_that_peft_gives_the_adapter(base, chats, family, flags, tmp_path):
    adapter, merged = tmp_path / "adapter", tmp_path / "merged"
    training = ("--data", chats, "--lora", 4, "--steps", 3, "--lr", 1e-2, *flags)
    succeed("train", "--init", base(family), *training, "--out", adapter)
    succeed("export", adapter, "--out", merged)

    tokens = torch.arange(20)[None]
    with torch.no_grad():
        expected = PeftModel.from_pretrained(load_model(base(family)), adapter)(tokens).logits
        torch.testing.assert_close(load_model(merged)(tokens).logits, expected, atol=1e-4, rtol=1e-4)
    assert (merged / "chat_template.jinja").read_text() == (base(family) / "chat_template.jinja").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"adapter", "merged"}


def test_a_folder_that_holds_anything_is_not_replaced(base, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "exists already" in refuse("export", base("llama"), "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_gguf_replaces_only_a_gguf_file(base, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "would be lost" in refuse("export", base("llama"), "--gguf", tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert "is a folder" in refuse("export", base("llama"), "--gguf", tmp_path)
    succeed("export", base("llama"), "--out", tmp_path / "new", "--gguf", tmp_path / "new" / "model.gguf")
    succeed("export", base("llama"), "--gguf", tmp_path / "new" / "model.gguf")


@pytest.mark.parametrize("out", [".", ""])
def test_the_working_directory_is_not_replaced(base, out, tmp_path):
    assert "working directory" in refuse("export", base("llama"), "--out", out, status=2, cwd=tmp_path)

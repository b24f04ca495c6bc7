"""`pullback export --gguf`. The tests that run llama.cpp need its programs on the PATH, as `make gguf` arranges."""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
import torch
from cli_support import refuse, succeed
from test_tokenizers import STYLES, train
from tiny_models import END, FAMILIES, TEMPLATE, load_model, save_model

needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-debug"), reason="llama.cpp is not installed")
PROMPT = "The old king counts 7 boats, and Zoë paints the green door in 2024."
WIDE = {"hidden_size": 192, "intermediate_size": 96}
# llama.cpp has sliding windows only for Gemma, and only in that family's usual pattern.
FOR_LLAMA_CPP = {
    "mistral": {"sliding_window": None},
    "qwen2": {"use_sliding_window": False},
    "gemma3": {"num_hidden_layers": 6, "layer_types": ["sliding_attention"] * 5 + ["full_attention"]},
    "phi3": {"sliding_window": None},
}


def run_llama_cpp(file, scratch):
    """Returns the prompt's tokens, and the logits of the token after them."""
    flags = ("--save-logits", "--logits-output-dir", scratch, "-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", "1")
    subprocess.run(["llama-debug", "-m", file, "-p", PROMPT, "-c", "128", *flags], check=True, capture_output=True)
    (tokens,) = scratch.glob("*-tokens.bin")
    logits = tokens.with_name(tokens.name.replace("-tokens", ""))
    return np.fromfile(tokens, np.int32).tolist(), torch.from_numpy(np.fromfile(logits, np.float32))


def expected_logits(folder, tokens):
    with torch.no_grad():
        return load_model(folder)(torch.tensor([tokens])).logits[0, -1]


@needs_llama_cpp
@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_gives_each_familys_logits(family, tmp_path):
    folder = save_model(tmp_path / "model", family, **FOR_LLAMA_CPP.get(family, {}))
    succeed("export", folder, "--gguf", tmp_path / "model.gguf", "--type", "f32")
    tokens, logits = run_llama_cpp(tmp_path / "model.gguf", tmp_path)
    assert len(tokens) == len(PROMPT.encode())
    # llama.cpp looks GELU up in a table of float16.
    tolerance = 1e-2 if family.startswith(("gpt2", "gemma")) else 1e-4
    torch.testing.assert_close(logits, expected_logits(folder, tokens), atol=tolerance, rtol=0)


@needs_llama_cpp
@pytest.mark.parametrize("style", ["smollm", "llama 3", "qwen", "llama 2", "mistral", "gemma", "phi 3"])
def test_llama_cpp_gives_each_tokenizers_tokens(style, tmp_path):
    tokenizer = train(**STYLES[style])
    folder = save_model(tmp_path / "model", "llama", vocab_size=2000)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>"}))
    succeed("export", folder, "--gguf", tmp_path / "model.gguf")
    assert run_llama_cpp(tmp_path / "model.gguf", tmp_path)[0] == tokenizer.encode(PROMPT).ids


@pytest.mark.parametrize(("kind", "tolerance"), [("f32", 0), ("f16", 1e-3), ("q8_0", 5e-3)])
def test_the_file_has_the_weights_the_template_and_the_end_token(kind, tolerance, tmp_path):
    folder = save_model(tmp_path / "model", "qwen3", **WIDE)
    succeed("export", folder, "--gguf", tmp_path / "model.gguf", "--type", kind)
    reader = gguf.GGUFReader(tmp_path / "model.gguf")
    assert reader.get_field("tokenizer.chat_template").contents() == TEMPLATE
    assert reader.get_field("tokenizer.ggml.eos_token_id").contents() == END
    (stored,) = (tensor for tensor in reader.tensors if tensor.name == "blk.2.ffn_down.weight")
    assert stored.tensor_type.name == kind.upper()
    expected = load_model(folder).model.layers[2].mlp.down_proj.weight.detach().numpy()
    np.testing.assert_allclose(gguf.dequantize(stored.data, stored.tensor_type), expected, atol=tolerance, rtol=0)
    assert {path.name for path in tmp_path.iterdir()} == {"model", "model.gguf"}


def test_a_model_that_llama_cpp_would_compute_otherwise_is_refused(base, tmp_path):
    assert "another pattern of sliding windows" in refuse("export", base("gemma3"), "--gguf", tmp_path / "model.gguf")
    assert not list(tmp_path.iterdir())

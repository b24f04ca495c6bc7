"""`transformers` under `pullback run`, against the same program on PyTorch."""

import subprocess
import sys

import pytest
import torch
import transformers
import transformers_program
from safetensors.torch import load_file

COMMON = {"vocab_size": 40, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
MODELS = {
    "GPT2LMHeadModel": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32, "initializer_range": 0.3},
    "LlamaForCausalLM": {**SIZES, "num_key_value_heads": 2, "initializer_range": 0.3},
    "BertForMaskedLM": {**SIZES, "max_position_embeddings": 32, "initializer_range": 0.3},
    "T5ForConditionalGeneration": {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2, "decoder_start_token_id": 0},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    for name, settings in MODELS.items():
        kind = getattr(transformers, name)
        kind(kind.config_class(**COMMON, **settings)).save_pretrained(root / name)
    command = [sys.executable, "-m", "pullback", "run", transformers_program.__file__, *MODELS]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return root


@pytest.mark.parametrize("name", MODELS)
def test_outputs_gradients_and_generated_tokens_are_those_of_pytorch(folders, name, tmp_path):
    expected = transformers_program.observe(folders / name, tmp_path)
    torch.testing.assert_close(torch.load(folders / name / "seen.pt"), expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_saved_as_it_was_loaded(folders, name):
    original, copy = (load_file(folders / name / part / "model.safetensors") for part in (".", "copy"))
    torch.testing.assert_close(copy, original, rtol=0, atol=0)

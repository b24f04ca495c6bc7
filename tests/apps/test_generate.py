"""What `pullback generate` samples."""

import os
import shutil

import pytest
from cli_support import TINY, edit_json, succeed, tokens_of


def test_the_seed_decides_the_sample(trained):
    first, again, other = (succeed("generate", trained, "--prompt", "The", "--seed", seed) for seed in (1, 1, 2))
    assert first.startswith("The")
    assert first == again != other


def test_top_k_of_one_is_greedy(trained):
    greedy = succeed("generate", trained, "--temperature", 0)
    assert succeed("generate", trained, "--top-k", 1, "--temperature", 5) == greedy


def test_past_the_context_it_rereads_the_last_three_quarters(trained):
    tokens = tokens_of(trained, "--prompt", "The baker paints", "--tokens", 40, "--temperature", 0, "--logits", 5)
    assert len(tokens) == 16 + 40
    window = "".join(token["text"] for token in tokens[5:17])
    assert tokens_of(trained, "--prompt", window, "--tokens", 1, "--logits", 5)[-1]["logits"] == tokens[17]["logits"]


def test_a_long_prompt_counts_by_its_end(trained):
    ending = "A sailor counts "
    whole, cut = (tokens_of(trained, "--prompt", p, "--tokens", 1, "--logits", 5) for p in ("x" * 50 + ending, ending))
    assert whole[-1]["logits"] == cut[-1]["logits"]


def test_random_bytes_come_out_as_valid_utf8(text, tmp_path):
    succeed("train", "--text", text, *TINY, "--steps", 0, "--out", tmp_path)
    flags = ("--tokens", 500, "--top-k", 0, "--seed", 0)
    drawn = bytes(token["id"] for token in tokens_of(tmp_path, *flags))
    assert len(drawn) == 500
    assert succeed("generate", tmp_path, *flags) == drawn.decode(errors="replace") + "\n"


def test_stops_at_any_end_token(model):
    edit_json(model / "config.json", eos_token_id=[0, ord(" ")])
    assert succeed("generate", model, "--prompt", "A sail", "--temperature", 0) == "A sailor\n"


@pytest.mark.parametrize("ten", ["010", "1e1"])
def test_numbers_are_decimal(trained, ten):
    assert len(tokens_of(trained, "--tokens", ten)) == 10


def test_a_cached_hub_model_is_found_beside_a_folder_named_like_its_owner(trained, text, tmp_path):
    pytest.importorskip("huggingface_hub")
    if "PULLBACK_PROGRAM" in os.environ:
        pytest.skip("only the Python command knows the hub")
    repository, revision = tmp_path / "cache/models--org--name", "0" * 40
    shutil.copytree(trained, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    options = {"cwd": tmp_path, "env": os.environ | {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}}
    train = ("train", "--init", "org/name", "--text", text, *TINY, "--steps", 1, "--out", "org/tuned")
    succeed(*train, **options)
    assert "resuming after step 1" in succeed(*train, "--resume", **options)
    assert succeed("generate", "org/name", "--seed", 0, **options) == succeed("generate", trained, "--seed", 0)

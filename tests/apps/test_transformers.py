"""Agreement with `transformers`, on published models and on small ones with unusual configurations."""

import random
import shutil
from pathlib import Path

import pytest
from cli_support import log_of, refuse, succeed, tokens_of

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")
safetensors_torch = pytest.importorskip("safetensors.torch")

AWKWARD_TEXT = (
    "I'M sure it's   fine, they'll've 'done' 1234567 x² ½ ٣\n\n\n  tabs\t\tand \u00a0 odd\u2003\u3000spaces\u2028"
    "\x85\u180e\u200b\x0b\x0c\x1c\x1f Привет, мир! 你好、世界。こんにちは 한국어 مرحبا שלום नमस्ते ไทย e\u0301 "
    "👩‍👩‍👧‍👦🇳🇴👍🏽 ## #version <|endoftext|><|endoftext|> <|endoftext| a<|endoftext|>b  \n "
)


@pytest.fixture(scope="module", params=["distilbert/distilgpt2", "openai-community/gpt2"])
def published(request):
    names = ["config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt", "model.safetensors"]
    paths = [huggingface_hub.try_to_load_from_cache(request.param, name) for name in names]
    if all(isinstance(path, str) for path in paths):
        return Path(paths[0]).parent
    try:
        return Path(huggingface_hub.snapshot_download(request.param, allow_patterns=names))
    except OSError as error:
        pytest.skip(f"{request.param} is not available: {error}")


def load(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"]
    return model.eval()


def assert_same_logits(folder, prompt, steps=4, tolerance=1e-3):
    """All but the first of the steps go through the key-value cache."""
    tokens = tokens_of(folder, "--prompt", prompt, "--tokens", steps, "--logits", 10**6, "--seed", 0)
    ids = [token["id"] for token in tokens]
    assert ids[:-steps] == transformers.AutoTokenizer.from_pretrained(folder)(prompt).input_ids
    ours = torch.tensor([[logit for _, logit in sorted(token["logits"])] for token in tokens[-steps:]])
    with torch.no_grad():
        theirs = load(folder)(torch.tensor([ids[:-1]])).logits[0, -steps:]
    torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("without", ["vocab.json", "tokenizer.json"])
def test_token_ids(published, tmp_path, without):
    for file in published.iterdir():
        if file.name != without:
            (tmp_path / file.name).symlink_to(file)
    shuffled = "".join(random.Random(0).choices(AWKWARD_TEXT, k=20_000))
    prompt = AWKWARD_TEXT + shuffled + "=" * 5000 + " " * 5000
    (tmp_path / "prompt").write_text(prompt, encoding="utf-8")
    tokens = tokens_of(tmp_path, "--prompt-file", tmp_path / "prompt", "--tokens", 0)
    assert [token["id"] for token in tokens] == transformers.AutoTokenizer.from_pretrained(published)(prompt).input_ids
    assert "".join(token["text"] for token in tokens) == prompt


def test_merges_cut_at_a_line_are_refused(published, tmp_path):
    for name in ("config.json", "vocab.json"):
        (tmp_path / name).symlink_to(published / name)
    (tmp_path / "merges.txt").write_bytes(b"\n".join((published / "merges.txt").read_bytes().split(b"\n")[:40_000]))
    assert "merges.txt is truncated" in refuse("generate", tmp_path)


def test_logits(published):
    assert_same_logits(published, "Zoë said: 你好 👋,  it's a\r\nfine day to")


def test_fine_tuning_lowers_the_loss_and_loads_back(published, text, tmp_path):
    flags = ("--steps", 3, "--batch", 2, "--context", 32, "--lr", 2e-4, "--eval-batches", 1, "--sample-tokens", 3)
    succeed("train", "--init", published, "--text", text, *flags, "--out", tmp_path / "tuned")
    log = log_of(tmp_path / "tuned")
    assert log[-1]["validation_loss"] < log[0]["validation_loss"] - 0.1
    assert_same_logits(tmp_path / "tuned", "The baker<|endoftext|>A sailor")
    shutil.rmtree(tmp_path / "tuned")


def test_byte_model_loads_with_its_tokenizer(trained):
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained)
    assert tokenizer(AWKWARD_TEXT).input_ids == list(AWKWARD_TEXT.encode())
    assert tokenizer.decode(list(AWKWARD_TEXT.encode())) == AWKWARD_TEXT
    assert_same_logits(trained, "My 🍐")


def test_validation_loss_is_that_of_the_last_tenth(trained, text):
    data = torch.tensor(list(text.read_bytes()))
    windows = data[int(0.9 * len(data)) :].unfold(0, 17, 16)
    logits = load(trained)(windows[:, :-1]).logits
    expected = torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()).item()
    assert log_of(trained)[-1]["validation_loss"] == pytest.approx(expected, abs=1e-5)


def small_model(**changes):
    sizes = {"vocab_size": 256, "n_positions": 16, "n_embd": 24, "n_layer": 2, "n_head": 3}
    config = transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None, **changes)
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def save(model, folder, trained, **options):
    model.save_pretrained(folder, **options)
    for file in trained.glob("tokenizer*"):
        shutil.copy(file, folder)
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        {"activation_function": "gelu", "n_inner": 10},
        {"activation_function": "relu", "layer_norm_epsilon": 0.1},
        {"scale_attn_weights": False, "tie_word_embeddings": False},
        {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True},
    ],
    ids=str,
)
def test_config_keys_are_honoured_and_handed_on(trained, text, tmp_path, changes):
    source = save(small_model(**changes), tmp_path / "source", trained)
    assert_same_logits(source, "Hello", tolerance=3e-5)
    succeed("train", "--init", source, "--text", text, "--steps", 1, "--out", tmp_path / "tuned")
    assert load(tmp_path / "tuned").config.to_dict().items() >= changes.items()
    assert_same_logits(tmp_path / "tuned", "Hello", tolerance=3e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_shards_load(trained, tmp_path, dtype):
    save(small_model().to(dtype), tmp_path, trained, max_shard_size="20KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert_same_logits(tmp_path, "Hello", tolerance=3e-5)


def test_a_stored_head_must_match_the_tie(model):
    weights = {name: w.clone() for name, w in safetensors_torch.load_file(model / "model.safetensors").items()}
    expected = succeed("generate", model, "--seed", 0)
    weights["lm_head.weight"] = weights["transformer.wte.weight"].clone()
    safetensors_torch.save_file(weights, model / "model.safetensors")
    assert succeed("generate", model, "--seed", 0) == expected
    weights["lm_head.weight"] += 1
    safetensors_torch.save_file(weights, model / "model.safetensors")
    assert "tie_word_embeddings" in refuse("generate", model)


def test_steps_match_pytorch(trained, tmp_path):
    # With 17 tokens to train on and a context of 16, every batch is known.
    data = b"The old king counts"
    (tmp_path / "text").write_bytes(data)
    model = small_model().eval()
    source = save(model, tmp_path / "source", trained)
    flags = ("--steps", 5, "--lr", 0.01, "--warmup", 2, "--weight-decay", 0.5, "--clip", 0.5, "--dropout", 0)
    succeed("train", "--init", source, "--text", tmp_path / "text", *flags, "--out", tmp_path / "tuned")

    matrices, vectors = ([p for p in model.parameters() if p.dim() == dim] for dim in (2, 1))
    groups = [{"params": matrices, "weight_decay": 0.5}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    tokens = torch.tensor(list(data[:17]))
    for record, rate in zip(log_of(tmp_path / "tuned")[1:], (0.005, 0.01, 0.00775, 0.00325, 0.001), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(tokens[None, :-1]).logits[0], tokens[1:])
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        ours = (record["loss"], record["grad_norm"], record["lr"])
        assert ours == pytest.approx((loss.item(), norm.item(), rate), rel=1e-4)

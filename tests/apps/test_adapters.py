"""LoRA adapters, on chats and on preferences."""

import json
import math
import shutil
import signal

import pytest
import torch
from cli_support import edit_json, log_of, refuse, start, succeed, tokens_of, wait_for_step
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from tiny_models import (
    CHATS,
    END,
    FAMILIES,
    TEMPLATE,
    answer_losses,
    as_messages,
    load_model,
    mean_loss,
    save_model,
    write_lines,
)

QUIET = ("--sample-tokens", 0, "--threads", 1)
FEW_STEPS = ("--steps", 4, "--lr", 1e-2, *QUIET)


def tune(base, chats, out, *flags):
    succeed("train", "--init", base, "--data", chats, "--eval-data", chats, *FEW_STEPS, *flags, "--out", out)
    return out


def with_adapter(base, adapter):
    return PeftModel.from_pretrained(load_model(base), adapter)


def adapter_of(folder):
    return load_file(folder / "adapter_model.safetensors")


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        *((family, ()) for family in FAMILIES),
        ("llama with biases", ("--dora", "--lora-dropout", 0.2)),
        ("gpt2", ("--dora",)),
        ("llama", ("--train-embeddings",)),
        ("mistral", ("--train-embeddings", "--lora-layers", "q_proj,down_proj", "--lora-alpha", 3)),
    ],
)
def test_peft_loads_the_adapter_and_gives_the_same_loss(base, chats, family, flags, tmp_path):
    log = log_of(tune(base(family), chats, tmp_path, "--lora", 4, *flags))
    assert not (tmp_path / "config.json").exists()
    with torch.no_grad():
        before = mean_loss(load_model(base(family)), base(family)).item()
        after = mean_loss(with_adapter(base(family), tmp_path), base(family)).item()
    assert log[0]["validation_loss"] == pytest.approx(before, abs=1e-4)
    assert log[-1]["validation_loss"] == pytest.approx(after, abs=1e-4)
    assert after < before - 0.1


@pytest.mark.parametrize("dora", [False, True])
def test_an_adapter_from_peft_continues_with_pefts_gradient(base, chats, dora, tmp_path):
    folder = base("qwen3")
    settings = LoraConfig(r=3, lora_alpha=5, target_modules="all-linear", use_dora=dora, use_rslora=True)
    model = get_peft_model(load_model(folder), settings)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    with torch.no_grad():
        for parameter in trained:
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(tmp_path / "peft")
    loss = mean_loss(model, folder)
    loss.backward()

    first = log_of(tune(tmp_path / "peft", chats, tmp_path / "out"))[1]
    assert first["loss"] == pytest.approx(loss.item(), abs=1e-4)
    norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in trained])
    assert first["grad_norm"] == pytest.approx(norm.item(), rel=1e-4)


def test_frozen_bfloat16_weights_are_exact_and_quantised_ones_are_near(chats, tmp_path):
    folder = save_model(tmp_path / "base", "llama", torch.bfloat16)
    with torch.no_grad():
        expected = mean_loss(load_model(folder), folder).item()
    for packing, tolerance in (("exact", 1e-4), ("int8", 0.03), ("int4", 0.2)):
        log = log_of(tune(folder, chats, tmp_path / packing, "--lora", 4, "--base", packing))
        assert log[0]["validation_loss"] == pytest.approx(expected, abs=tolerance)
        assert log[-1]["validation_loss"] < expected - 0.1


def test_generate_applies_an_adapter(base, chats, tmp_path):
    tune(base("gemma2"), chats, tmp_path, "--lora", 4)
    *prompt, generated = tokens_of(tmp_path, "--prompt", "Count.", "--tokens", 1, "--logits", 1, "--temperature", 0)
    with torch.no_grad():
        logits = with_adapter(base("gemma2"), tmp_path)(torch.tensor([[line["id"] for line in prompt]])).logits[0, -1]
    assert generated["logits"][0][1] == pytest.approx(logits[generated["id"]].item(), abs=1e-4)


@pytest.fixture(scope="module")
def preferences(tmp_path_factory):
    pairs = [(turns[:-1], turns[-1], "No idea.") for turns in CHATS]
    records = (
        {
            "prompt": as_messages(prompt),
            "chosen": [{"role": "assistant", "content": chosen}],
            "rejected": [{"role": "assistant", "content": rejected}],
        }
        for prompt, chosen, rejected in pairs
    )
    return pairs, write_lines(tmp_path_factory.mktemp("data") / "pairs.jsonl", records)


def test_preferences_train_by_dpo_against_the_model_without_its_adapter(base, preferences, tmp_path):
    (pairs, file), folder = preferences, base("llama")
    log = log_of(tune(folder, file, tmp_path, "--lora", 4, "--beta", 0.05))

    def likelihood(model, prompt, answer):
        return -answer_losses(model, folder, [*prompt, answer])[-len(answer.encode()) - 1 :].sum()

    def margins(model):
        return torch.stack([likelihood(model, p, good) - likelihood(model, p, bad) for p, good, bad in pairs])

    with torch.no_grad():
        gains = margins(with_adapter(folder, tmp_path)) - margins(load_model(folder))
    assert log[1]["loss"] == pytest.approx(math.log(2), abs=1e-5)
    assert log[-1]["validation_loss"] == pytest.approx(
        -torch.nn.functional.logsigmoid(0.05 * gains).mean().item(), abs=1e-4
    )
    assert log[-1]["validation_loss"] < 0.6


SPREADS = [
    ("--row-tokens", 1),
    ("--recompute",),
    ("--compile",),
    ("--data-parallel", 3),
    ("--data-parallel", 2, "--shard", "--recompute"),
    ("--data-parallel", 2, "--shard", "--pipeline-parallel", 2, "--schedule", "zb-h1", "--compile"),
    ("--tensor-parallel", 2),
    ("--pipeline-parallel", 2, "--schedule", "zb-h1"),
    ("--pipeline-parallel", 2, "--tensor-parallel", 2, "--compile"),
]


@pytest.mark.parametrize(
    ("family", "adapter"),
    [("qwen3", ("--lora", 4, "--dora")), ("phi3", ("--lora", 4)), ("gemma3", ()), ("llama with biases", ())],
)
def test_however_a_step_is_spread_it_is_the_same(base, chats, family, adapter, tmp_path):
    alone = log_of(tune(base(family), chats, tmp_path / "alone", *adapter))
    for number, flags in enumerate(SPREADS):
        spread = log_of(tune(base(family), chats, tmp_path / str(number), *adapter, *flags))
        for ours, expected in zip(spread, alone, strict=True):
            assert ours == pytest.approx(expected, rel=2e-3), flags


def test_dpo_is_the_same_on_a_pipeline_of_replicas(base, preferences, tmp_path):
    alone = log_of(tune(base("mistral"), preferences[1], tmp_path / "alone", "--lora", 4))
    flags = ("--lora", 4, "--pipeline-parallel", 2, "--data-parallel", 2, "--shard")
    spread = log_of(tune(base("mistral"), preferences[1], tmp_path / "spread", *flags))
    for ours, expected in zip(spread, alone, strict=True):
        assert ours == pytest.approx(expected, rel=2e-3)


def test_a_stopped_run_resumes_with_the_same_bits(base, chats, tmp_path):
    flags = ("--init", base("qwen2"), "--data", chats, "--lora", 4, "--lora-dropout", 0.1, "--base", "int8", *QUIET)
    flags += ("--batch", 3, "--epochs", 100, "--row-tokens", 70)
    succeed("train", *flags, "--out", tmp_path / "whole")
    process = start("train", *flags, "--out", tmp_path / "stopped")
    wait_for_step(process, tmp_path / "stopped", 3)
    process.send_signal(signal.SIGTERM)
    assert "stopped and saved" in process.communicate()[0]
    succeed("train", "--resume", "--out", tmp_path / "stopped")

    assert len(log_of(tmp_path / "whole")) == 200
    assert log_of(tmp_path / "stopped") == log_of(tmp_path / "whole")
    torch.testing.assert_close(adapter_of(tmp_path / "stopped"), adapter_of(tmp_path / "whole"), atol=0, rtol=0)


def test_an_adapter_and_a_model_can_overwrite_each_other(base, chats, tmp_path):
    def names():
        return {path.name for path in tmp_path.iterdir() if "model" in path.name or path.name == "config.json"}

    tune(base("llama"), chats, tmp_path)
    tune(base("llama"), chats, tmp_path, "--lora", 2, "--overwrite")
    assert names() == {"adapter_model.safetensors"}
    assert json.loads((tmp_path / "adapter_config.json").read_text())["base_model_name_or_path"] == str(base("llama"))
    tune(base("llama"), chats, tmp_path, "--overwrite")
    assert names() == {"model.safetensors", "config.json"}
    assert not (tmp_path / "adapter_config.json").exists()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (("--base", "int8"), 2, "need an adapter"),
        (("--dora",), 2, "needs an adapter"),
        (("--lora", 4, "--lora-layers", "query"), 2, "q_proj,k_proj"),
        (("--lora", 4, "--beta", 1), 2, "chosen and rejected"),
        (("--lora", 4, "--bf16"), 2, "--base int8"),
        (("--lora", 4, "--memory", "10M"), 1, "--base int4"),
        (("--memory", "lots"), 2, "such as 2G"),
        (("--context", 2), 1, "raise --context"),
    ],
)
def test_a_run_that_cannot_work_says_why_before_it_starts(base, chats, flags, status, cause, tmp_path):
    out = tmp_path / "out"
    assert cause in refuse("train", "--init", base("llama"), "--data", chats, *flags, "--out", out, status=status)
    assert not out.exists()


def test_chats_given_as_text_get_a_message_that_names_data(base, chats, tmp_path):
    assert "--data" in refuse("train", "--init", base("llama"), "--text", chats, "--out", tmp_path, status=2)


@pytest.mark.parametrize("flags", [(), ("--lora", 8, "--train-embeddings")])
def test_a_base_model_learns_to_stop_where_its_template_ends_a_turn(flags, tmp_path):
    folder = save_model(tmp_path / "base", "llama", eos_token_id=259)
    chat = write_lines(tmp_path / "chat.jsonl", [{"messages": as_messages(CHATS[0])}])
    out = tmp_path / "out"
    succeed("train", "--init", folder, "--data", chat, "--steps", 60, "--lr", 1e-2, *QUIET, *flags, "--out", out)
    assert succeed("chat", out, "--temperature", 0, input=b"Hi\n") == "Hello.\n"
    succeed("export", out, "--out", tmp_path / "merged")
    assert json.loads((tmp_path / "merged" / "generation_config.json").read_text())["eos_token_id"] == [259, END]


@pytest.mark.parametrize("owner", ["adapter", "model"])
def test_a_template_in_tokenizer_config_reaches_the_result(base, chats, owner, tmp_path):
    model = shutil.copytree(base("llama"), tmp_path / "model")
    adapter = tune(model, chats, tmp_path / "adapter", "--lora", 2)
    (adapter / "chat_template.jinja").unlink()
    if owner == "model":
        (model / "chat_template.jinja").unlink()
    edit_json(tmp_path / owner / "tokenizer_config.json", chat_template="!" + TEMPLATE)

    succeed("export", tune(adapter, chats, tmp_path / "out"), "--out", tmp_path / "merged")
    assert succeed("train", "--init", tmp_path / "merged", "--data", chats, "--show-data").startswith("!<start>")
    succeed("train", "--resume", "--out", tmp_path / "out")


def test_a_resumed_run_keeps_its_frozen_weights(base, chats, tmp_path):
    tune(base("llama"), chats, tmp_path, "--lora", 2, "--base", "int8")
    assert "--base differs from the int8" in refuse("train", "--resume", "--base", "int4", "--out", tmp_path)
    assert "--context" not in refuse("train", "--resume", "--memory", "10M", "--out", tmp_path)
    succeed("train", "--resume", "--base", "int8", "--out", tmp_path)


def test_a_continued_adapter_names_its_base_from_any_folder(base, chats, tmp_path):
    folder = base("llama")
    get_peft_model(load_model(folder), LoraConfig(init_lora_weights="orthogonal")).save_pretrained(tmp_path / "peft")
    edit_json(tmp_path / "peft" / "adapter_config.json", base_model_name_or_path=folder.name)
    flags = ("--init", tmp_path / "peft", "--data", chats, *FEW_STEPS, "--out", tmp_path / "out")
    succeed("train", *flags, cwd=folder.parent)
    assert json.loads((tmp_path / "out" / "adapter_config.json").read_text())["base_model_name_or_path"] == str(folder)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("modules_to_save", ["lm_head"]),
        ("modules_to_save", ["embed_tokens"]),
        ("modules_to_save", ["embed_tokens", "lm_head", "norm"]),
        ("target_modules", ["q_proj", "lm_head"]),
        ("revision", "v2"),
        ("kasa_config", {"beta": 0.1}),
    ],
)
def test_an_adapter_that_would_compute_otherwise_than_in_peft_is_refused(base, key, value, tmp_path):
    get_peft_model(load_model(base("llama")), LoraConfig()).save_pretrained(tmp_path)
    edit_json(tmp_path / "adapter_config.json", **{key: value})
    assert f"adapter_config.json: {key}" in refuse("generate", tmp_path)

"""Each family of models computes what `transformers` computes."""

import json
import shutil

import pytest
import torch
from cli_support import edit_json, log_of, refuse, succeed, tokens_of
from tiny_models import FAMILIES, load_model, mean_loss

PROMPT = "The old king counts seven boats, "
# With a gradient that is clipped to far below Adam's epsilon, one step subtracts the gradient divided by its norm.
ONE_PLAIN_STEP = ("--steps", 1, "--clip", 1e-14, "--lr", 1e6, "--min-lr", 1e6, "--weight-decay", 0)


def all_logits(folder):
    """The tokens of a greedy continuation, and the logits before each that was generated."""
    lines = tokens_of(folder, "--prompt", PROMPT, "--temperature", 0, "--tokens", 12, "--logits", 258)
    rows = [[value for _, value in sorted(line["logits"])] for line in lines if line["generated"]]
    return [line["id"] for line in lines], torch.tensor(rows)


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_are_those_of_transformers(base, family):
    tokens, logits = all_logits(base(family))
    model = load_model(base(family))
    ends = range(len(tokens) - len(logits), len(tokens))
    with torch.no_grad():
        expected = torch.stack([model(torch.tensor([tokens[:end]])).logits[0, -1, :258] for end in ends])
    assert len(logits) > 8
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_loss_and_gradients_of_packed_chats_are_those_of_transformers(base, chats, family, tmp_path):
    flags = ("--held-out", 0, "--sample-tokens", 0, "--row-tokens", 150, *ONE_PLAIN_STEP)
    succeed("train", "--init", base(family), "--data", chats, *flags, "--out", tmp_path)
    model, stepped = load_model(base(family)), load_model(tmp_path)
    loss = mean_loss(model, base(family))
    loss.backward()
    norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])

    (record,) = log_of(tmp_path)
    assert record["loss"] == pytest.approx(loss.item(), abs=1e-4)
    assert record["grad_norm"] == pytest.approx(norm.item(), rel=1e-4)
    for (name, before), after in zip(model.named_parameters(), stepped.parameters(), strict=True):
        torch.testing.assert_close((before - after) * norm, before.grad, atol=1e-5, rtol=1e-4, msg=name)


@pytest.mark.parametrize("family", ["llama", "qwen2", "gemma3", "phi3"])
def test_the_older_spelling_of_the_configuration_gives_the_same_logits(base, family, tmp_path):
    folder = shutil.copytree(base(family), tmp_path / "old")
    config = json.loads((folder / "config.json").read_text())
    rotary = config.pop("rope_parameters")
    config.pop("layer_types", None)
    if family == "gemma3":
        config |= {"rope_local_base_freq": rotary["sliding_attention"]["rope_theta"], "sliding_window_pattern": 2}
        rotary = rotary["full_attention"]
    config |= {key: rotary.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rotary}
    config |= {"rope_scaling": {"type": rotary.pop("rope_type")} | rotary, "torch_dtype": config.pop("dtype")}
    (folder / "config.json").write_text(json.dumps(config))
    assert torch.equal(all_logits(folder)[1], all_logits(base(family))[1])


@pytest.mark.parametrize("name", ["su", "yarn"])
def test_phi3s_early_names_for_longrope_give_the_same_logits(base, name, tmp_path):
    folder = shutil.copytree(base("phi3"), tmp_path / "old")
    rotary = json.loads((folder / "config.json").read_text())["rope_parameters"]
    del rotary["rope_type"]
    edit_json(folder / "config.json", rope_parameters=None, rope_scaling=rotary | {"type": name})
    assert torch.equal(all_logits(folder)[1], all_logits(base("phi3"))[1])


def test_a_scaling_added_to_gemma3_keeps_its_theta(base, tmp_path):
    folder = shutil.copytree(base("gemma3"), tmp_path / "scaled")
    edit_json(folder / "config.json", rope_scaling={"rope_type": "linear", "factor": 4.0})
    assert torch.equal(all_logits(folder)[1], all_logits(base("gemma3"))[1])


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "mixtral"}, "mixtral"),
        ({"rope_parameters": {"rope_type": "spiral"}}, "spiral"),
        ({"hidden_act": "xielu"}, "xielu"),
        ({"num_key_value_heads": 4}, "num_key_value_heads"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"layer_types": ["chunked_attention"] * 3}, "chunked_attention"),
        ({"intermediate_size": 72}, "do not fit config.json"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(base, changes, named, tmp_path):
    folder = shutil.copytree(base("qwen2"), tmp_path / "odd")
    edit_json(folder / "config.json", **changes)
    assert named in refuse("generate", folder)

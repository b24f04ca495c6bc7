#!/usr/bin/env python3
"""Fine-tune a chat model with LoRA by `pullback train` and by TRL on PyTorch, and compare time, memory and quality.

Needs pullback, torch, transformers, peft, trl and datasets. The chats are pairs of speeches from Tiny Shakespeare. Each
contender is a whole process, from its start to a saved adapter, and TRL counts with the fastest of its settings.
`transformers` and PEFT then judge every adapter by its loss on the answers of unseen chats.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import mkl_shim

RANK, BATCH, RATE = 16, 4, 1e-3
TRL = {
    "trl padded": {"per_device_train_batch_size": BATCH},
    "trl one by one": {"per_device_train_batch_size": 1, "gradient_accumulation_steps": BATCH},
    "trl flattened": {"per_device_train_batch_size": BATCH, "padding_free": True, "max_length": None},
}
PULLBACK = {"pullback": [], "pullback int8": ["--base", "int8"], "pullback int4": ["--base", "int4"]}


def chats(text, count, seed):
    speeches = text.read_text().split("\n\n")
    pairs = [pair for pair in zip(speeches[::2], speeches[1::2]) if all(60 < len(speech) < 700 for speech in pair)]
    roles = ("user", "assistant")
    return [[{"role": role, "content": text} for role, text in zip(roles, pair)] for pair in random.Random(seed).sample(pairs, count)]


def train_with_trl(model, data, out, settings):
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    turns = [json.loads(line)["messages"] for line in Path(data).read_text().splitlines()]
    rows = Dataset.from_list([{"prompt": each[:1], "completion": each[1:]} for each in turns])
    config = SFTConfig(
        out, num_train_epochs=1, learning_rate=RATE, lr_scheduler_type="cosine_with_min_lr",
        lr_scheduler_kwargs={"min_lr_rate": 0.1}, warmup_steps=1, adam_beta2=0.99, use_cpu=True, bf16=False,
        gradient_checkpointing=False, save_strategy="no", report_to="none", model_init_kwargs={"dtype": torch.float32},
        **TRL[settings],
    )  # fmt: skip
    adapter = LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = SFTTrainer(model, config, train_dataset=rows, peft_config=adapter)
    trainer.train()
    trainer.save_model(out)


def answer_loss(folder, adapter, unseen):
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM, AutoTokenizer, logging

    logging.disable_progress_bar()
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model = PeftModel.from_pretrained(model, adapter) if adapter else model
    total = count = 0
    for turns in unseen:
        asked = len(tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True)["input_ids"])
        tokens = tokenizer.apply_chat_template(turns)["input_ids"]
        tokens = torch.tensor(tokens[: tokens.index(tokenizer.eos_token_id, asked) + 1])
        with torch.no_grad():
            logits = model(input_ids=tokens[None]).logits[0, asked - 1 : -1]
        total += torch.nn.functional.cross_entropy(logits, tokens[asked:], reduction="sum").item()
        count += len(logits)
    return total / count


def timed(argv, env, log):
    """Seconds and peak MiB of a whole process, or None if it fails."""
    start = time.perf_counter()
    with log.open("w") as output:
        child = subprocess.Popen(list(map(str, argv)), env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
    return None if status else (time.perf_counter() - start, usage.ru_maxrss / 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", help="the file of Tiny Shakespeare")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--chats", type=int, default=96)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--need", action="append", default=[], metavar="BASE.RATIO=MIN", help="such as int8.speed=3")
    parser.add_argument("--trl", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trl:
        return train_with_trl(options.model, *options.trl)
    if options.text is None:
        parser.error("name the file of Tiny Shakespeare")

    from huggingface_hub import snapshot_download

    model = options.model
    if not Path(model).is_dir():
        model = snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.jinja", "model*.safetensors"])
    drawn, results, measured = chats(options.text, options.chats + 24, options.seed), {}, {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        data, shim = scratch / "chats.jsonl", mkl_shim(scratch)
        data.write_text("".join(json.dumps({"messages": turns}) + "\n" for turns in drawn[24:]))
        env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "PULLBACK_CACHE_DIR": str(scratch / "cache")}
        for name in [*TRL, *PULLBACK]:
            out, log = scratch / name, scratch / "log"
            if name in TRL:
                argv = [sys.executable, __file__, "--model", model, "--trl", data, out, name]
            else:
                argv = [sys.executable, "-m", "pullback", "train", "--init", model, "--data", data, "--lora", RANK, "--epochs", 1]
                argv += ["--batch", BATCH, "--lr", RATE, "--held-out", 0, "--sample-tokens", 0, "--out", out, *PULLBACK[name]]
            if figures := timed(argv, env | ({"LD_PRELOAD": str(shim)} if shim and name in TRL else {}), log):
                results[name] = figures
            else:
                print(f"{name} failed: {log.read_text().strip().splitlines()[-1][:160]}")
        before = answer_loss(model, None, drawn[:24])  # only now, since a child's peak memory starts from its parent's
        falls = {name: before - answer_loss(model, scratch / name, drawn[:24]) for name in results}
    for name, (seconds, memory) in results.items():
        print(f"{name:15} {seconds:6.1f} s  {memory:5.0f} MiB  loss on unseen answers {before:.3f} to {before - falls[name]:.3f}")
    peers = [name for name in results if name in TRL]
    for name in results.keys() & PULLBACK.keys():
        found = {
            "speed": min(results[peer][0] for peer in peers) / results[name][0],
            "memory": min(results[peer][1] for peer in peers) / results[name][1],
            "quality": falls[name] / max(falls[peer] for peer in peers),
        }
        measured |= {f"{name.partition(' ')[2] or 'exact'}.{ratio}": value for ratio, value in found.items()}
    print("ratios: " + "  ".join(f"{name} {value:.2f}" for name, value in sorted(measured.items())))
    needs = [need.partition("=")[::2] for need in options.need]
    short = [f"{name} {measured.get(name, 0):.2f}<{least}" for name, least in needs if measured.get(name, 0) < float(least)]
    if needs:
        print("short: " + ", ".join(short) if short else f"all {len(needs)} ratios hold")
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())

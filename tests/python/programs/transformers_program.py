"""Uses the model in each folder that it is given, and saves what it sees. It runs on PyTorch and on Pullback."""

import sys
from pathlib import Path

import torch
import transformers


def observe(folder, copy):
    config = transformers.AutoConfig.from_pretrained(folder)
    model = getattr(transformers, config.architectures[0]).from_pretrained(folder)
    ids = torch.tensor([[5, 9, 3, 17, 22, 8], [0, 0, 11, 4, 30, 7]])
    inputs = {"input_ids": ids, "attention_mask": (ids != 0).long()}
    labels = ids.clone()
    labels[1, :3] = -100  # Nothing is predicted from padding.
    output = model(**inputs, labels=labels)
    output.loss.backward()
    seen = {"loss": output.loss.detach(), "logits": output.logits.detach()[:, 2:]}
    seen |= {f"gradient of {name}": p.grad for name, p in model.named_parameters() if p.grad is not None}
    if model.can_generate():
        seen["greedy"] = model.generate(**inputs, max_new_tokens=6)
        seen["beams"] = model.generate(**inputs, max_new_tokens=4, num_beams=2, repetition_penalty=1.3)
        # Only the likeliest token is left to draw.
        seen["sampled"] = model.generate(**inputs, max_new_tokens=4, do_sample=True, top_k=5, top_p=1e-6)
    model.save_pretrained(copy)
    fresh = type(model)(config).train()
    seen["trains from scratch"] = fresh(**inputs, labels=ids).loss.isfinite()
    return seen


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        torch.save(observe(folder, folder / "copy"), folder / "seen.pt")

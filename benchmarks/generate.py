"""Greedy sampling beside `transformers` on PyTorch: `python generate.py [MODEL]`, in the best of three rounds.

Pullback's time for a token is that of its whole command for many tokens, less that for one.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import mkl_shim
from harness import timed

PROMPT, TOKENS = "The history of science is", 128


def transformers_time(folder):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    prompt = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
    run = lambda count: timed(lambda: model.generate(**prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False))[0]
    run(2)
    return (run(1 + TOKENS) - run(1)) / TOKENS


def pullback_time(folder):
    command = [sys.executable, "-m", "pullback", "generate", folder, "--prompt", PROMPT, "--temperature", "0", "--json"]
    (long, many), (short, few) = (timed(lambda: subprocess.check_output([*command, "--tokens", str(n)])) for n in (1 + TOKENS, 1))
    return (long - short) / (many.count(b"\n") - few.count(b"\n"))


if sys.argv[2:]:
    print(transformers_time(sys.argv[1]))
else:
    from huggingface_hub import snapshot_download

    folder = snapshot_download((sys.argv[1:] or ["openai-community/gpt2"])[0], allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"LD_PRELOAD": str(mkl_shim(Path(scratch)) or "")}
        peer = lambda: float(subprocess.check_output([sys.executable, __file__, folder, "peer"], env=env, stderr=subprocess.DEVNULL))
        theirs, ours = map(min, zip(*((peer(), pullback_time(folder)) for _ in range(3))))
    print(f"transformers {1e3 * theirs:.1f} ms a token, Pullback {1e3 * ours:.1f} ms: {theirs / ours:.2f} times as fast")

"""What a week-long run needs: flat memory, and a process that survives running out of it and heeds Ctrl-C."""

import signal
import subprocess
import sys

import pytest

TRAINING = """
import resource, sys
import pullback as torch
from pullback import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Embedding(50, 16), nn.LayerNorm(16), nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 50))
optimizer = torch.optim.AdamW(model.parameters())
loss_of = lambda tokens: nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
if "compiled" in sys.argv:
    loss_of = torch.compile(loss_of)

def step(*shape):
    optimizer.zero_grad()
    loss = loss_of(torch.randint(50, shape))
    loss.backward()
    optimizer.step()
    return loss.item()

def pages(field):
    return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
"""
MODES = ["eager", "compiled"]


def command(source, *arguments):
    return [sys.executable, "-c", TRAINING + source, *arguments]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shapes", ["fixed", "changing"])
def test_memory_stays_flat_over_ten_thousand_steps(mode, shapes):
    source = """
for count in range(10_000):
    step(*((1 + count % 13, 1 + count * 7 % 47) if "changing" in sys.argv else (4, 16)))
    if count in (2_000, 9_999):
        print(pages(1))
"""
    early, late = map(int, subprocess.check_output(command(source, mode, shapes), timeout=300).split())
    # Room for one more huge page, and for 250 bytes a step.
    assert late - early < 4 << 20


@pytest.mark.parametrize("mode", MODES)
def test_training_goes_on_after_memory_has_run_out(mode):
    source = """
first = step(4, 16)
resource.setrlimit(resource.RLIMIT_AS, (pages(0) + (200 << 20),) * 2)
for rows in (100_000, 1_000_000):
    try:
        step(rows, 64)
    except torch.OutOfMemoryError:
        print("refused")
print(min(step(4, 16) for _ in range(200)) < first / 2)
"""
    assert subprocess.check_output(command(source, mode), text=True, timeout=300).split() == ["refused"] * 2 + ["True"]


@pytest.mark.parametrize("mode", MODES)
def test_ctrl_c_interrupts_training(mode):
    source = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with the signal ignored.
signal.alarm(60)
try:
    print(step(64, 64), flush=True)
    while True:
        step(64, 64)
except KeyboardInterrupt:
    print("interrupted", step(4, 16) > 0)
"""
    with subprocess.Popen(command(source, mode), stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "interrupted True\n"

"""The snippets of the manual run. Each page's go in order, after a prelude that makes what they take for granted."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
QUOTES_THE_SOURCE = {"CONTRIBUTING.md", "architecture.md"}

PYTHON = """
import argparse
import pullback
from pullback import nn
from pullback.nn import functional as F

class Model(nn.Linear):
    def forward(self, x):
        return super().forward(x)

model, x, y = Model(8, 8), pullback.randn(8, 8), pullback.randn(8, 8)
optimizer, loss = pullback.optim.AdamW(model.parameters()), model(x).sum()
"""
PYTHON_ON_RANKS = """
from pullback.distributed.device_mesh import init_device_mesh
from pullback.distributed.pipelining import PipelineStage, ScheduleZBH1
from pullback.distributed.pipelining._backward import stage_backward_input, stage_backward_weight
from pullback.distributed.tensor import Partial, Replicate, distribute_tensor

pullback.distributed.init_process_group()
rank, world_size, losses = pullback.distributed.get_rank(), 2, []
my_rows, my_layers = x, Model(8, 8)
weight = distribute_tensor(pullback.ones(8, 2), init_device_mesh("cpu", (2,)), [Replicate()]).requires_grad_()
inputs = [pullback.randn(8, 8, requires_grad=True)]
outputs, output_grads = [model(inputs[0])], [y]
"""
CPP = """
#include <pullback/pullback.h>
int main() {{
  const pb::nn::Linear model(4, 4);
  const pb::Tensor x = pb::randn({{8, 4}});
  pb::export_function([&](pb::TensorList in) {{ return pb::Tensors{{model(in[0])}}; }}, x).save("model.safetensors");
  const int rank = 0, ranks = 1;
  const auto forward = [&](pb::TensorList, int) {{ return pb::Tensors{{model(x).sum()}}; }};
  {}
}}
"""
# For Open MPI 4 and 5.
OVERSUBSCRIBE = {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
NEEDS_OTHER_MACHINES = "--hosts"
CHANGES_THE_ENVIRONMENT = "activate"
# The tests download nothing, so a small model in the folder `gpt2` stands in for these.
HUB_MODELS = "distilbert/distilgpt2|HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = "{% for message in messages %}{{ message.content }}\n{% endfor %}"


def snippets(page, language):
    return [textwrap.dedent(code) for code in re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```$", PAGES[page])]


def pages_with(language):
    return sorted(page for page in PAGES if snippets(page, language) and page not in QUOTES_THE_SOURCE)


def run(folder, *command):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    allowed = dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1")
    env = os.environ | allowed | {"PATH": path, "OMPI_MCA_plm": "^rsh"} | OVERSUBSCRIBE
    done = subprocess.run(
        command, cwd=folder, env=env, input="Hello\n", capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, (command, done.stderr)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_snippets_run(page, tmp_path):
    on_ranks = page in {"distributed.md", "pipelining.md"}
    prelude = "" if page == "README.md" else PYTHON + PYTHON_ON_RANKS * on_ranks
    (tmp_path / "page.py").write_text(prelude + "\n".join(snippets(page, "python")))
    run(tmp_path, "pullback", "run", *["--nproc-per-node", "2"] * on_ranks, "page.py")


@pytest.mark.parametrize("page", pages_with("cpp"))
def test_cpp_snippets_run(page, tmp_path):
    found = snippets(page, "cpp")
    program = found[0] if page == "README.md" else CPP.format("\n".join(f"{{\n{code}}}" for code in found))
    (tmp_path / "page.cpp").write_text(program)
    library = ROOT / "build" / "src"
    links = (f"-L{library}", f"-Wl,-rpath,{library}", "-lpullback", "-lfmt")
    run(tmp_path, "c++", "-std=c++20", f"-I{ROOT / 'src'}", "page.cpp", *links, "-o", "page")
    run(tmp_path, "./page")


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_run(page, tmp_path):
    lines = [line for code in snippets(page, "sh") for line in re.sub(HUB_MODELS, "gpt2", code).splitlines()]
    (tmp_path / "book.txt").write_text("It was a bright day. " * 500)
    (tmp_path / "train.py").write_text("import torch\nassert torch.ones(2).sum() == 2")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "test_one.py").write_text("import torch\ndef test(): assert torch.ones(2).sum() == 2")
    run(tmp_path, "pullback", "train", "--steps", "1", "--context", "256", "--out", "gpt2")
    (tmp_path / "gpt2" / "chat_template.jinja").write_text(TEMPLATE)
    for line in lines:
        can_run = NEEDS_OTHER_MACHINES not in line and CHANGES_THE_ENVIRONMENT not in line
        if line.startswith(("pullback ", "mpirun ")) and can_run:
            run(tmp_path, *shlex.split(line, comments=True), *["--steps", "2"] * line.startswith("pullback train"))


@pytest.mark.parametrize("page", sorted(QUOTES_THE_SOURCE))
def test_quotations_are_in_the_source(page):
    source = "".join("".join(file.read_text().split()) for file in (ROOT / "src").rglob("*.*"))
    for code in snippets(page, "cpp"):
        assert "".join(code.split()) in source, code


def test_the_worked_example_prints_what_the_architecture_page_shows(tmp_path):
    steps = re.findall(r"(?ms)^```python\n(.*?)^```\n\n```text\n(.*?)^```$", PAGES["architecture.md"])
    assert len(steps) == len(snippets("architecture.md", "python")) > 0
    (tmp_path / "page.py").write_text("".join(f"{code}print('\\f')\n" for code, _ in steps))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [text.strip() for text in done.stdout.split("\f")[:-1]] == [shown.strip() for _, shown in steps]


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)# ]+)[)#]", page.read_text()):
        assert (page.parent / target).exists(), target

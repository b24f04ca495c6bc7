"""The installed package serves a C++ project, and its headers declare every op that Python offers."""

import re
import subprocess
import sys
from pathlib import Path

import pullback

CONSUMER = Path(__file__).parents[2] / "packaging" / "consumer"
OLDER_SPELLINGS = """cholesky cholesky_inverse cholesky_solve det geqrf logdet lu_solve lu_unpack matrix_exp ormqr qr
    slogdet svd"""
METHODS = ("detach", "t", "zero_")
SPELLED_OTHERWISE = {name: f"linalg::{name}" for name in OLDER_SPELLINGS.split()} | {
    "conj_physical": "conj",
    "constant_pad_nd": "constant_pad",
    "inverse": "linalg::inv",
    "linalg::cross": "cross",
    "linalg::diagonal": "diagonal",
    "lu_unpack": "linalg::lu",
    "multi_head_attention_forward": "multi_head_attention",
    "orgqr": "linalg::householder_product",
    "pinverse": "linalg::pinv",
    "std": "stddev",
    "triangular_solve": "linalg::solve_triangular",
    "triplet_margin_with_distance_loss": "triplet_margin_loss",
    "unfold": "unfold_axis",
}


def cmake_folder():
    return Path(subprocess.check_output([sys.executable, "-m", "pullback", "info", "--cmake-dir"], text=True).strip())


def test_every_public_op_is_declared():
    ops = set(vars(pullback._C.ops))
    out_of_place = [name for name in ops if not (name.endswith("_") and name[:-1] in ops)]
    qualified = [re.sub(r"^_(linalg|fft|special)_", r"\1::", name) for name in out_of_place]
    names = {SPELLED_OTHERWISE.get(name, name) for name in qualified if not name.startswith("_")} - {*METHODS}
    assert len(names) > 400
    lines = ["#include <pullback/pullback.h>", *(f"auto method_{name} = &pb::Tensor::{name};" for name in METHODS)]
    lines += [f"namespace op{i} {{ using pullback::{name}; }}" for i, name in enumerate(names)]
    command = ["g++", "-std=c++20", "-fsyntax-only", f"-I{cmake_folder().parents[1] / 'include'}", "-xc++", "-"]
    compiled = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True, check=False)
    assert compiled.returncode == 0, compiled.stderr


def test_a_project_builds_against_the_package_and_trains(tmp_path):
    subprocess.run(
        ["cmake", "-S", CONSUMER, "-B", tmp_path, "-G", "Ninja", f"-DPullback_DIR={cmake_folder()}"], check=True
    )
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    subprocess.run([tmp_path / "consumer"], check=True)

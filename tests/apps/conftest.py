import shutil

import pytest
from cli_support import TINY, made_up_text, succeed


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(made_up_text(400), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory, text):
    """The folder of a complete byte-level run, which tests must not change."""
    folder = tmp_path_factory.mktemp("trained")
    succeed("train", "--text", text, *TINY, "--steps", 300, "--batch", 16, "--lr", 5e-3, "--out", folder)
    return folder


@pytest.fixture
def model(trained, tmp_path):
    """A copy of that folder to damage."""
    return shutil.copytree(trained, tmp_path / "model")

import functools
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


@pytest.fixture(scope="session")
def chats(tmp_path_factory):
    from tiny_models import CHATS, as_messages, write_lines  # noqa: PLC0415 (slow to import)

    return write_lines(tmp_path_factory.mktemp("data") / "chats.jsonl", ({"messages": as_messages(c)} for c in CHATS))


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """Gives the folder of a family's tiny random model, which tests must not change."""
    from tiny_models import save_model  # noqa: PLC0415 (slow to import)

    return functools.cache(lambda family: save_model(tmp_path_factory.mktemp("base"), family))

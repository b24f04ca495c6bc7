"""What saving and loading do to files, and what they let a file do."""

import os
import pickle
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_saving_by_name_fills_a_temporary_file_that_is_open(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file, open(tmp_path / "copy.pt", "wb") as copy:
        torch.save(torch.arange(3), file.name)
        shutil.copyfileobj(file, copy)
    assert torch.load(tmp_path / "copy.pt").tolist() == [0, 1, 2]


def test_the_environment_can_force_weights_only(tmp_path, monkeypatch):
    torch.save(MakesFolder(tmp_path / "made"), tmp_path / "code.pt")
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "code.pt", weights_only=False)
    assert not (tmp_path / "made").exists()


def test_load_reads_an_archive_that_was_saved_without_checksums(tmp_path):
    """This is what PyTorch writes after `set_crc32_options(False)`."""
    path = tmp_path / "weights.pt"
    torch.save(torch.arange(3), path)
    data = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            data = data.replace(entry.CRC.to_bytes(4, "little"), bytes(4))
    path.write_bytes(data)
    assert torch.load(path).tolist() == [0, 1, 2]


def test_a_writer_that_may_not_overwrite_keeps_the_earlier_checkpoint(tmp_path):
    dcp.save({"weight": torch.ones(2)}, checkpoint_id=tmp_path, no_dist=True)
    with pytest.raises(BaseException, match="exists"):
        dcp.save(
            {"weight": torch.zeros(2)}, storage_writer=dcp.FileSystemWriter(tmp_path, overwrite=False), no_dist=True
        )
    state = {"weight": torch.empty(2)}
    dcp.load(state, checkpoint_id=tmp_path, no_dist=True)
    assert state["weight"].tolist() == [1, 1]


def change_bytes(folder, old, new):
    [path] = [each for each in Path(folder).iterdir() if old in each.read_bytes()]
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.beyond_pytorch("its distributed checkpoints have no checksums")
def test_a_changed_number_in_a_checkpoint_is_reported(tmp_path):
    dcp.save({"step": 123456}, checkpoint_id=tmp_path, no_dist=True)
    change_bytes(tmp_path, b"123456", b"923456")
    with pytest.raises((OSError, RuntimeError), match="damaged"):
        dcp.load({"step": 0}, checkpoint_id=tmp_path, no_dist=True)


@pytest.mark.beyond_pytorch("its distributed checkpoints have no checksums")
@pytest.mark.parametrize(
    "old, new",
    [(b"\x01\x00\x01\x01\x00", b"\x01\x00\x01\x00\x00"), (b'"F32"', b'"I32"'), (b"_checksum", b"_checksun")],
    ids=["bool", "dtype", "the checksum's name"],
)
def test_a_changed_tensor_in_a_checkpoint_is_reported(tmp_path, old, new):
    state = {"mask": torch.tensor([True, False, True, True, False]), "weight": torch.full((2,), 0.3)}
    dcp.save(state, checkpoint_id=tmp_path, no_dist=True)
    change_bytes(tmp_path, old, new)
    with pytest.raises((OSError, RuntimeError), match="damaged"):
        dcp.load(state, checkpoint_id=tmp_path, no_dist=True)


@pytest.mark.beyond_pytorch("its distributed checkpoints have no checksums")
def test_a_part_of_another_checkpoint_is_reported(tmp_path):
    for value in range(2):
        dcp.save({"weight": torch.full((2,), value)}, checkpoint_id=tmp_path / str(value), no_dist=True)
    shutil.copy(next((tmp_path / "1").glob("part-*")), tmp_path / "0")
    with pytest.raises((OSError, RuntimeError), match="another checkpoint"):
        dcp.load({"weight": torch.zeros(2)}, checkpoint_id=tmp_path / "0", no_dist=True)


def test_an_open_file_gets_each_of_several_saves(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path, buffering=0) as file:
        for count in (3, 500, 2):
            torch.save(torch.arange(count), file.name)
            file.seek(0)
            assert len(torch.load(file)) == len(torch.load(file.name)) == count
        assert list(tmp_path.iterdir()) == [Path(file.name)]


def test_a_file_without_a_name_can_be_saved_to_by_its_descriptor(tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as file:
        torch.save(torch.arange(3), f"/proc/self/fd/{file.fileno()}")
        assert torch.load(file).tolist() == [0, 1, 2] and not any(tmp_path.iterdir())


@pytest.mark.beyond_pytorch("it truncates the file under the mapping")
def test_saving_to_an_open_file_leaves_tensors_that_map_it_as_they_were(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file:
        torch.save(torch.ones(5000), file.name)
        mapped = torch.load(file.name, mmap=True)
        torch.save(torch.zeros(5000), file.name)
        assert mapped.all() and not torch.load(file.name).any()


def test_the_environment_can_lift_weights_only_where_the_call_does_not_ask_for_it(tmp_path, monkeypatch):
    torch.save(MakesFolder(tmp_path / "made"), tmp_path / "code.pt")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "code.pt", weights_only=True)
    with pytest.warns(UserWarning, match="TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"):
        torch.load(tmp_path / "code.pt")
    assert (tmp_path / "made").exists()
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(RuntimeError, match="Only one"):
        torch.load(tmp_path / "code.pt")


def test_load_reads_a_safetensors_file(tmp_path):
    from safetensors.torch import save_file

    save_file({"weight": torch.arange(3.0)}, tmp_path / "model.safetensors")
    assert torch.load(tmp_path / "model.safetensors")["weight"].tolist() == [0, 1, 2]


def test_precision_recall_curves_and_audio_reach_the_log(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        writer.add_pr_curve("the_curve", torch.tensor([0, 1]), torch.tensor([0.2, 0.9]), 0)
        writer.add_audio("the_sound", torch.zeros(1, 16), 0)
    log = b"".join(each.read_bytes() for each in tmp_path.glob("events.*"))
    assert b"the_curve" in log and b"the_sound" in log


def test_a_logger_writes_hyperparameters_through_the_file_writer(tmp_path):
    from torch.utils.tensorboard import SummaryWriter, summary

    with SummaryWriter(tmp_path) as writer:
        for each in summary.hparams({"the_rate": 0.1, "unset": None}, {"the_metric": -1}):
            writer._get_file_writer().add_summary(each)
    log = b"".join(each.read_bytes() for each in tmp_path.glob("events.*"))
    assert all(word in log for word in (b"the_rate", b"the_metric", b"_hparams_/session_end_info"))

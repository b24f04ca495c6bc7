"""`save` and `load`, with files that PyTorch reads and writes."""

import argparse
import collections
import copy
import gzip
import io
import os
import pickle
import signal
import stat
import subprocess
import sys
import zipfile

import pytest
import torch
from side_by_side import _compare, agrees, seeded, values

import pullback
from pullback.serialization._files import replacing

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
DIRECTIONS = pytest.mark.parametrize(
    ("writer", "reader"), [(pullback, torch), (torch, pullback), (pullback, pullback)], ids=["out", "in", "own"]
)


def saved(library, value, **options):
    file = io.BytesIO()
    library.save(value, file, **options)
    return io.BytesIO(file.getvalue())


def checkpoint(lib):
    model = seeded(lib, lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.BatchNorm1d(4)))
    optimizer = lib.optim.AdamW(model.parameters())
    tagged = values(lib, 2)
    tagged.note = "kept"
    return {
        "model": model.state_dict(),
        "rate": optimizer.state_dict()["param_groups"][0]["lr"],
        "dtypes": [lib.arange(5).to(getattr(lib, name)) for name in DTYPES],
        "layouts": [values(lib, 3, 4).t()[1:], values(lib, 1).expand(3), lib.zeros(0, 2), lib.tensor(2.5)],
        "tracked": [values(lib, 2).requires_grad_(), lib.nn.Parameter(values(lib, 2)), tagged],
        "sparse": lib.eye(3).to_sparse(),
        "plain": (None, 1.5, 2**70, "é", b"\xff", {1, 2}, collections.Counter("aab"), lib.Size([2, 3])),
    }


@DIRECTIONS
def test_a_checkpoint_crosses_between_the_libraries(writer, reader):
    loaded = reader.load(saved(writer, checkpoint(writer)))
    _compare(*((loaded, checkpoint(torch)) if reader is pullback else (checkpoint(pullback), loaded)), "checkpoint")
    assert type(loaded["tracked"][1]) is reader.nn.Parameter and loaded["tracked"][2].note == "kept"
    assert loaded["layouts"][0].stride() == (1, 4) and type(loaded["plain"][-1]) is reader.Size


@DIRECTIONS
def test_constants_bfloat16_and_meta_tensors_cross(writer, reader):
    def content(lib):
        constants = [lib.device("cuda", 1), lib.bfloat16, lib.strided]
        return [*constants, lib.tensor([1.5, -3]).bfloat16(), lib.empty(2, 3, device="meta").t()]

    assert repr(reader.load(saved(writer, content(writer)))) == repr(content(reader))


@DIRECTIONS
@pytest.mark.parametrize("mapped", [False, True])
def test_views_still_share_their_storage(writer, reader, mapped, tmp_path):
    base = writer.arange(12.0)
    writer.save([base[2:], base.view(3, 4).t(), base.data], tmp_path / "views.pt")
    tail, matrix, whole = reader.load(tmp_path / "views.pt", mmap=mapped)
    tail[2] = -1
    assert matrix[0, 1] == whole[4] == -1 and whole.data_ptr() % 64 == 0
    assert reader.load(tmp_path / "views.pt")[2][4] == 4


@DIRECTIONS
def test_the_format_before_zip_files_crosses(writer, reader):
    loaded = reader.load(saved(writer, checkpoint(writer), _use_new_zipfile_serialization=False))
    _compare(*((loaded, checkpoint(torch)) if reader is pullback else (checkpoint(pullback), loaded)), "old")


@pytest.mark.parametrize("reader", [pullback, torch])
@pytest.mark.parametrize(("opener", "mode"), [(open, "ab"), (gzip.open, "wb")])
def test_a_file_that_cannot_be_rewritten_takes_a_save(opener, mode, reader, tmp_path):
    with opener(tmp_path / "file", mode) as file:
        pullback.save(pullback.arange(3), file)
    with opener(tmp_path / "file", "rb") as file:
        assert reader.load(file).tolist() == [0, 1, 2]


def test_an_unbuffered_file_may_take_a_part_of_each_write():
    received = io.BytesIO()

    class Slow(io.RawIOBase):
        def write(self, data):
            return received.write(data[:7])

    pullback.save(pullback.arange(9), Slow())
    assert received.getvalue() == saved(pullback, pullback.arange(9)).getvalue()


@pytest.mark.parametrize(
    ("writer", "reader", "zipped"),
    [(pullback, pullback, True), (torch, pullback, True), (pullback, pullback, False), (pullback, torch, False)],
)
def test_saves_into_one_stream_load_in_their_order(writer, reader, zipped):
    file = io.BytesIO()
    for length in range(3):
        writer.save(writer.arange(length), file, _use_new_zipfile_serialization=zipped)
    file.seek(0)
    assert [reader.load(file).tolist() for _ in range(3)] == [[], [0], [0, 1]]
    with pytest.raises(EOFError):
        reader.load(file)


def test_a_whole_module_from_pytorch_runs():
    def model(lib):
        return seeded(lib, lib.nn.Sequential(lib.nn.Linear(3, 2), lib.nn.Tanh()))

    classes = [pullback.nn.Sequential, pullback.nn.Linear, pullback.nn.Tanh]
    with pullback.serialization.safe_globals(classes):
        restricted = pullback.load(saved(torch, model(torch)))
    for loaded in (restricted, pullback.load(saved(torch, model(torch)), weights_only=False)):
        _compare(loaded(values(pullback, 4, 3)), model(torch)(values(torch, 4, 3)), "output")
    assert pullback.serialization.get_safe_globals() == []


def test_a_whole_module_needs_only_its_own_classes_to_be_safe():
    with pullback.serialization.safe_globals([pullback.nn.Linear]):
        assert pullback.load(saved(pullback, pullback.nn.Linear(3, 2))).weight.shape == (2, 3)


def test_ops_survive_pickles_copies_and_files():
    ops = [pullback.nn.functional.relu, pullback.tanh]
    assert pickle.loads(pickle.dumps(ops)) == copy.deepcopy(ops) == ops
    assert pullback.load(saved(pullback, ops), weights_only=False) == ops


def test_a_generator_and_a_named_result_survive_a_pickle():
    generator, result = pullback.Generator().manual_seed(5), pullback.arange(3).max(0)
    pullback.rand(1, generator=generator)
    twin, same = pickle.loads(pickle.dumps((generator, result)))
    assert pullback.rand(1, generator=twin) == pullback.rand(1, generator=generator) and same.indices == 2


def test_deepcopy_keeps_views_together_and_a_pickle_takes_only_its_elements():
    def scenario(lib):
        base = lib.arange(6.0)
        whole, part = copy.deepcopy([base, base[2:]])
        part[0] = -1
        return base, whole

    agrees(scenario)
    assert len(pickle.dumps(pullback.zeros(1000, 100)[3])) < 1000


def test_map_location_can_leave_the_values_out():
    def loaded(place):
        return pullback.load(saved(torch, torch.ones(2, 3)), map_location=place)

    assert loaded("meta").is_meta and loaded({"cpu": "meta"}).shape == (2, 3)
    assert loaded(lambda storage, location: storage).sum() == 6
    with pytest.raises(RuntimeError, match="not available"):
        loaded("cuda")


def rewritten(file, name, change):
    result = io.BytesIO()
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as new:
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry.endswith(name) else old.read(entry))
    return io.BytesIO(result.getvalue())


def test_nothing_is_called_or_changed_unless_the_file_is_trusted(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for value in (MakesFolder(), argparse.Namespace()):
        with pytest.raises(pickle.UnpicklingError, match="weights_only"):
            pullback.load(saved(pullback, value))
    assert not (tmp_path / "made").exists()
    sets_an_attribute = b"\x80\x02ctorch\nfloat32\n}X\x08\x00\x00\x00itemsizeK\x01sb."
    with pytest.raises(pickle.UnpicklingError, match="changes"):
        pullback.load(rewritten(saved(pullback, 1), "data.pkl", lambda _: sets_an_attribute))
    pullback.load(saved(pullback, MakesFolder()), weights_only=False)
    assert (tmp_path / "made").exists()


def test_a_cut_or_a_changed_byte_is_reported_or_harmless():
    tensor = pullback.arange(7.0)
    data = saved(pullback, tensor).getvalue()
    cuts = [data[:length] for length in range(0, len(data), 5)]
    for damaged in cuts + [data[:i] + bytes([data[i] ^ 0x41]) + data[i + 1 :] for i in range(0, len(data), 3)]:
        try:
            assert pullback.load(io.BytesIO(damaged)).equal(tensor)
        except (RuntimeError, pickle.UnpicklingError, EOFError) as error:
            assert "load: " in str(error)  # noqa: PT017


def test_a_tensor_must_fit_its_storage():
    file = saved(pullback, pullback.arange(7.0))
    assert pullback.load(rewritten(file, "version", bytes)).sum() == 21
    with pytest.raises(RuntimeError, match="has 24 bytes for 7 elements"):
        pullback.load(rewritten(file, "data/0", lambda data: data[:-4]))
    with pytest.raises(RuntimeError, match="out of bounds"):
        pullback.load(rewritten(file, "data.pkl", lambda data: data.replace(b"K\x07\x85", b"K\x08\x85")))


def save_past_a_size_limit(path, handler):
    """In a child process. `handler` says whether the limit's signal kills it, or only makes the write fail."""
    program = (
        "import resource, signal, sys; from pullback import ones, save; import numpy\n"
        f"signal.signal(signal.SIGXFSZ, signal.{handler})\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))\n"
        "save(ones(100_000), sys.argv[1])"
    )
    return subprocess.run([sys.executable, "-B", "-c", program, path], capture_output=True, text=True, check=False)


def test_a_killed_save_leaves_only_the_earlier_file(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("the file system has no files without names")
    path = tmp_path / "model.pt"
    pullback.save(1, path)
    assert save_past_a_size_limit(path, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert list(tmp_path.iterdir()) == [path] and pullback.load(path) == 1


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "model.pt"
    pullback.save(1, path)
    path.chmod(0o600)
    (tmp_path / "link.pt").symlink_to(path)
    pullback.save(2, tmp_path / "link.pt")
    assert "OSError: [Errno 27] File too large" in save_past_a_size_limit(path, "SIG_IGN").stderr
    assert pullback.load(path) == 2 and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert sorted(os.listdir(tmp_path)) == ["link.pt", "model.pt"]  # noqa: PTH208


def test_a_name_may_be_as_long_as_the_file_system_allows(tmp_path):
    path = tmp_path / ("x" * 255)
    pullback.save(1, path)
    assert list(tmp_path.iterdir()) == [path] and pullback.load(path) == 1


def test_a_failure_to_replace_the_file_is_raised_with_its_errno(tmp_path):
    path = tmp_path / "model.pt"
    with pytest.raises(IsADirectoryError, match=r"model\.pt"), replacing(path):
        path.mkdir()
    assert list(path.parent.iterdir()) == [path]

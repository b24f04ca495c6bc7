"""Loading the distributed checkpoints that PyTorch writes."""

import io
import os
import pickle
import random
import subprocess
import sys
import textwrap

import pytest
import torch
import torch.distributed.checkpoint as theirs
from torch.distributed.checkpoint import state_dict as their_states

import pullback
from pullback.distributed import checkpoint
from pullback.distributed.checkpoint import _pytorch_chunks
from pullback.distributed.checkpoint import state_dict as our_states

pytestmark = pytest.mark.filterwarnings("ignore:.*single process")


def test_nested_containers_and_values_load(tmp_path):
    values = {"step": 7, "none": None, "betas": (0.9, 0.99), "text": "é", "bytes": b"\xff", "none yet": [], "set": {1}}
    saved = {
        "values": values,
        "keys": {3: torch.tensor(5), "a.b": 2.5},
        "list": [torch.ones(2), 3, [{"deep": 1}, 2]],
        "tuple": (torch.ones(1), 2),
        "stream": io.BytesIO(b"position"),
        "empty": {},
        "grown": {"a": 1, "b": torch.ones(1)},
    }
    theirs.save(saved, checkpoint_id=tmp_path)
    state = {
        "values": dict.fromkeys(values, 0),
        "keys": {3: pullback.tensor(0), "a.b": 0},
        "list": [pullback.zeros(2), 0, [{"deep": 0}, 0]],
        "tuple": (pullback.zeros(1), 0),
        "stream": io.BytesIO(),
        "empty": {},
        "grown": {},
    }
    checkpoint.load(state, storage_reader=checkpoint.FileSystemReader(tmp_path))
    assert state["values"] == values and state["keys"] == {3: 5, "a.b": 2.5} and state["empty"] == {}
    assert state["list"][0].tolist() == [1, 1] and state["list"][1:] == [3, [{"deep": 1}, 2]]
    assert state["tuple"] == (1, 2) and state["stream"].getvalue() == b"position" and state["grown"] == {"a": 1, "b": 1}


@pytest.mark.parametrize("slab_bytes", [16, 100, 1 << 20])
@pytest.mark.parametrize("options", [{}, {"thread_count": 3}, {"single_file_per_rank": False}], ids=str)
def test_tensors_of_any_dtype_and_strides_load(tmp_path, monkeypatch, options, slab_bytes):
    monkeypatch.setattr(_pytorch_chunks, "_SLAB_BYTES", slab_bytes)
    x = torch.arange(60.0).view(3, 4, 5)
    saved = {name: x.to(getattr(torch, name)) for name in ("bool", "int8", "uint16", "bfloat16", "float64", "int64")}
    saved |= {"permuted": x.permute(2, 0, 1), "sliced": x[1:, ::2], "expanded": x[0, 0].expand(2, 5), "empty": x[:0]}
    saved |= {"conj": (x * 1j).conj(), "scalar": x[1, 1, 1], "parameter": torch.nn.Parameter(x)}
    theirs.save(saved, storage_writer=theirs.FileSystemWriter(tmp_path, **options))
    listed = checkpoint.FileSystemReader(tmp_path).read_metadata().state_dict_metadata
    state = {name: pullback.zeros(entry.size, dtype=entry.properties.dtype) for name, entry in listed.items()}
    checkpoint.load(state, checkpoint_id=tmp_path)
    assert {name: (str(each.dtype), each.tolist()) for name, each in state.items()} == {
        name: (str(each.dtype), each.tolist()) for name, each in saved.items()
    }


def trainer(library):
    model = library.nn.Sequential(library.nn.Linear(3, 2), library.nn.Linear(2, 1))
    groups = [{"params": model[0].parameters(), "lr": 0.1}, {"params": model[1].parameters(), "betas": (0.5, 0.6)}]
    optimizer = library.optim.AdamW(groups, lr=0.02)
    scheduler = library.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])

    def step():
        model(library.arange(6.0).view(2, 3)).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        return [value for each in model.parameters() for value in each.flatten().tolist()]

    return model, optimizer, scheduler, step


@pytest.mark.parametrize("form", ["objects", "named", "flat"])
def test_training_goes_on_as_it_does_in_pytorch(tmp_path, form):
    def state_of(states, model, optimizer, scheduler):
        options = states.StateDictOptions(flatten_optimizer_state_dict=form == "flat")
        named = optimizer if form == "objects" else states.get_optimizer_state_dict(model, optimizer, options=options)
        return {"model": model, "optim": named, "scheduler": scheduler}

    *saved, their_step = trainer(torch)
    their_step()
    their_step()
    theirs.save(state_of(their_states, *saved), checkpoint_id=tmp_path)
    model, optimizer, scheduler, step = trainer(pullback)
    state = state_of(our_states, model, optimizer, scheduler)
    checkpoint.load(state, checkpoint_id=tmp_path)
    if form != "objects":
        our_states.set_optimizer_state_dict(model, optimizer, state["optim"])
    for _ in range(3):
        assert step() == pytest.approx(their_step(), abs=1e-6)


def test_uneven_shards_of_a_2d_mesh_load_on_other_meshes(tmp_path):
    (tmp_path / "write.py").write_text(
        textwrap.dedent("""
        import os, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
        rank = next((rank for rank in (1, 2, 3) if os.fork() == 0), 0)
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=4)
        mesh, x = init_device_mesh("cpu", (2, 2)), torch.arange(35.0).view(5, 7)
        cuts = {"grid": (Shard(0), Shard(1)), "twice": (Shard(0), Shard(0)), "copies": (Replicate(), Shard(1))}
        state = {name: distribute_tensor(x, mesh, cut) for name, cut in cuts.items()}
        state["row"] = distribute_tensor(x[:1], mesh, cuts["twice"])
        dcp.save(state, storage_writer=dcp.FileSystemWriter("saved", thread_count=2))
        dist.barrier()
        for _ in range(0 if rank else 3):
            os.wait()
        os._exit(0)
        """)
    )
    (tmp_path / "read.py").write_text(
        textwrap.dedent("""
        import torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
        dist.init_process_group()
        mesh, x = init_device_mesh("cpu", (3,)), torch.arange(35.0).view(5, 7)
        expected = {"grid": x, "twice": x, "copies": x, "row": x[:1]}
        for cut in (Shard(0), Shard(1), Replicate()):
            state = {name: distribute_tensor(each * 0 - 1, mesh, [cut]) for name, each in expected.items()}
            dcp.load(state, checkpoint_id="saved")
            assert all(state[name].full_tensor().equal(each) for name, each in expected.items())
        # A rank opens only the chunks that it needs: rows 0 and 1 were written by rank 0, and row 4 by rank 3.
        opened = []
        import sys
        sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
        dcp.load({"twice": distribute_tensor(x, mesh, [Shard(0)])}, checkpoint_id="saved")
        writers = sorted(int(name.split("__")[1][0]) for name in opened if name.endswith(".distcp"))
        assert writers == [[0], [1, 2], [3]][dist.get_rank()], opened
        """)
    )
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "write.py"], cwd=tmp_path, env=environment, check=True, timeout=300)
    launcher = [sys.executable, "-m", "pullback", "run", "--nproc-per-node", "3"]
    subprocess.run([*launcher, "read.py"], cwd=tmp_path, check=True, timeout=300)


@pytest.fixture
def folder(tmp_path):
    theirs.save({"w": torch.full((2, 3), 1.5), "step": 7}, checkpoint_id=tmp_path / "saved")
    return tmp_path / "saved"


def load(folder):
    state = {"w": pullback.zeros(2, 3), "step": 0}
    checkpoint.load(state, checkpoint_id=folder)
    assert state["w"].tolist() == [[1.5] * 3] * 2 and state["step"] == 7


def edit(folder, change):
    metadata = pickle.loads((folder / ".metadata").read_bytes())
    change(metadata, next(where for key, where in metadata.storage_data.items() if key.fqn == "w"))
    (folder / ".metadata").write_bytes(pickle.dumps(metadata))


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_code_runs_from_the_index_or_from_a_value(folder, tmp_path):
    edit(folder, lambda metadata, _: setattr(metadata, "planner_data", MakesAFolder(tmp_path / "ran")))
    with pytest.raises(OSError, match=r"names posix.mkdir"):
        load(folder)
    theirs.save({"step": MakesAFolder(tmp_path / "ran")}, checkpoint_id=tmp_path / "value")
    with pytest.raises(OSError, match=r"'step'.*needs posix.mkdir.*safe_globals"):
        checkpoint.load({"step": 0}, checkpoint_id=tmp_path / "value")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("path", ["../saved/__0_0.distcp", "{}/__0_0.distcp", "..", "", "a\0"])
def test_a_path_cannot_leave_the_folder(folder, path):
    edit(folder, lambda _, where: setattr(where, "relative_path", path.format(folder)))
    with pytest.raises(OSError, match="not the name of a file in its folder"):
        load(folder)


def chunks(*boxes):
    made = [theirs.ChunkStorageMetadata(torch.Size(offsets), torch.Size(sizes)) for offsets, sizes in boxes]
    return lambda metadata, _: setattr(metadata.state_dict_metadata["w"], "chunks", made)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (chunks(((0, 0), (1, 3))), "leave a gap"),
        (chunks(((0, 0), (1, 2)), ((0, 0), (2, 2))), "overlap"),
        (chunks(((1, 0), (2, 3))), "lies outside"),
        (chunks(((-1, 0), (2, 3))), "whole numbers"),
        (chunks(((0, 0), (1, 3)), ((1, 0), (1, 3))), "does not say where"),
        (lambda _, where: setattr(where, "length", 1 << 60), "truncated"),
        (lambda _, where: setattr(where, "length", 100), "cannot read 'w'"),
        (lambda _, where: setattr(where, "offset", 0), "cannot read 'w'"),
        (lambda _, where: setattr(where, "relative_path", "other"), "missing"),
        (lambda metadata, _: setattr(metadata, "storage_data", None), "list of locations"),
    ],
)
def test_an_index_that_does_not_fit_is_refused(folder, change, message):
    edit(folder, change)
    with pytest.raises(OSError, match=message):
        load(folder)


def test_a_changed_element_and_an_oversized_index_are_refused(folder):
    data = folder / "__0_0.distcp"
    data.write_bytes(data.read_bytes().replace(b"\0\0\xc0\x3f", b"\0\0\xc0\x40", 1))
    with pytest.raises(OSError, match="CRC"):
        load(folder)
    os.truncate(folder / ".metadata", (256 << 20) + 1)
    with pytest.raises(OSError, match="limit of 256 MiB"):
        load(folder)


@pytest.mark.parametrize("name", [".metadata", "__0_0.distcp"])
def test_a_damaged_file_gives_an_error_or_the_right_values(folder, name):
    whole, chance, messages = (folder / name).read_bytes(), random.Random(0), []
    for trial in range(300):
        at = chance.randrange(len(whole))
        rest = b"" if trial % 4 == 0 else chance.randbytes(1) + whole[at + 1 :]
        (folder / name).write_bytes(whole[:at] + rest)
        try:
            load(folder)
        except (OSError, ValueError, RuntimeError) as error:
            messages.append(str(error))
    assert len(messages) > 75 and [each for each in messages if "checkpoint" not in each and "saved" not in each] == []


def test_a_missing_name_or_another_shape_changes_nothing(folder):
    w = pullback.zeros(2, 3)
    for other, message in [(pullback.zeros(1), "no tensor 'other'"), (0, "no 'other'")]:
        with pytest.raises((ValueError, RuntimeError), match=message):
            checkpoint.load({"w": w, "other": other}, checkpoint_id=folder)
    with pytest.raises(ValueError, match=r"shape \[2, 3\] in the checkpoint"):
        checkpoint.load({"w": w.t()}, checkpoint_id=folder)
    assert not w.any()


def test_saving_replaces_pytorchs_checkpoint_and_a_folder_with_both_is_refused(folder):
    with pytest.raises(RuntimeError, match="exists"):
        checkpoint.save({"step": 8}, storage_writer=checkpoint.FileSystemWriter(folder, overwrite=False))
    load(folder)
    checkpoint.save({"step": 8}, checkpoint_id=folder)
    assert [each.name for each in folder.iterdir()] == ["checkpoint.json"]
    theirs.save({"step": 9}, checkpoint_id=folder)
    with pytest.raises(OSError, match="two checkpoints"):
        checkpoint.load({"step": 0}, checkpoint_id=folder)

"""`async_save`, in jobs of several ranks."""

import subprocess
import sys
import textwrap

import pullback
from pullback.distributed import checkpoint

PRELUDE = """\
import os, pathlib, resource, signal, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
dist.init_process_group()
rank, mesh = dist.get_rank(), init_device_mesh("cpu", (dist.get_world_size(),))
w = distribute_tensor(torch.arange(5.0), mesh, [Shard(0)])
def loaded(folder):
    state = {"w": torch.zeros(5), "step": None}
    dcp.load(state, checkpoint_id=folder)
    return state["w"].tolist(), state["step"]
"""


def run_job(folder, source, ranks=2):
    (folder / "job.py").write_text(PRELUDE + textwrap.dedent(source))
    command = [sys.executable, "-m", "pullback", "run", "--nproc-per-node", str(ranks), "job.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200, check=False)


def test_it_returns_before_the_other_ranks_start_and_keeps_the_state_as_it_was(tmp_path):
    source = """
        dcp.save({"w": w * 0, "step": [0]}, checkpoint_id="saved")
        state, total = {"w": w, "step": [1]}, torch.ones(1)
        # Rank 0 saves and then reduces. The others reduce and then save.
        if rank == 0:
            future = dcp.async_save(state, checkpoint_id="saved")
            w.to_local().fill_(-1)
            state["step"][0] = -1
            assert not future.done() and not future.cancel()
            assert '"[0]"' in pathlib.Path("saved/checkpoint.json").read_text()
        dist.all_reduce(total)
        if rank != 0:
            future = dcp.async_save(state, checkpoint_id="saved")
            w.to_local().fill_(-1)
        os.chdir("/")
        for _ in range(50):
            dist.all_reduce(total, dist.ReduceOp.MAX)
        assert total.item() == 3 and future.result().state_dict_metadata["w"].size == (5,)
        os.chdir(sys_path)
        assert loaded("saved") == ([0, 1, 2, 3, 4], [1])
    """
    job = run_job(tmp_path, source.replace("sys_path", repr(str(tmp_path))), ranks=3)
    assert job.returncode == 0, job.stderr


def test_later_saves_loads_and_the_exit_come_after_it(tmp_path):
    source = """
        dcp.async_save({"w": torch.ones(5), "step": rank}, checkpoint_id=f"alone{rank}", no_dist=True)
        for step in range(4):
            dcp.async_save({"w": w + step, "step": step}, checkpoint_id="./saved/" if step % 2 else "saved")
        assert loaded("saved") == ([3, 4, 5, 6, 7], 3) and loaded(f"alone{rank}")[1] == rank
        dcp.async_save({"w": w, "step": 4}, checkpoint_id="saved")
        dcp.save({"w": w, "step": 5}, checkpoint_id="saved")
        assert loaded("saved")[1] == 5
        # Saves of different groups may start in different orders.
        groups = {"a": dist.new_group(), "b": dist.new_group()}
        for name in sorted(groups, reverse=rank == 1):
            dcp.async_save({"w": w, "step": name}, checkpoint_id=name, process_group=groups[name])
        assert (loaded("a")[1], loaded("b")[1]) == ("a", "b")
        future = dcp.async_save({"w": w * 2, "step": 6}, checkpoint_id="saved")
        future.add_done_callback(lambda _: pathlib.Path(f"done{rank}").touch())
        dist.destroy_process_group()
    """
    job = run_job(tmp_path, source)
    assert job.returncode == 0, job.stderr
    state = {"w": pullback.zeros(5), "step": 0}
    checkpoint.load(state, checkpoint_id=tmp_path / "saved")
    assert (state["w"].tolist(), state["step"]) == ([0, 2, 4, 6, 8], 6)
    assert len(list((tmp_path / "saved").iterdir())) == 3 and len(list(tmp_path.glob("done*"))) == 2


def test_one_ranks_error_reaches_all_and_leaves_the_earlier_checkpoint(tmp_path):
    source = """
        def error_of(state):
            try:
                dcp.async_save(state, checkpoint_id="saved").result()
            except Exception as error:
                return f"{type(error).__name__}: {error}"
        dcp.save({"w": w, "step": 1}, checkpoint_id="saved")
        assert "has a object" in error_of({"w": w, "step": object() if rank == 1 else 2})
        assert "ValueError" in error_of({"w": torch.ones(1 + rank)})
        assert "cut the tensor 'w' in different ways" in error_of({"w": w if rank else torch.ones(5)})
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        if rank == 1:
            resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        assert "OSError: rank 1 could not save" in error_of({"w": w * 2, "step": 2})
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert loaded("saved") == ([0, 1, 2, 3, 4], 1) and len(os.listdir("saved")) == 3
        assert error_of({"w": w, "step": 3}) is None and loaded("saved")[1] == 3
    """
    job = run_job(tmp_path, source)
    assert job.returncode == 0, job.stderr


def test_a_rank_that_crashes_does_not_wait_forever_for_the_others_to_save(tmp_path):
    source = """
        if rank == 0:
            dcp.async_save({"w": w}, checkpoint_id="saved")
            raise KeyError("crashed")
        dist.barrier()
    """
    job = run_job(tmp_path, source)
    assert job.returncode != 0 and "crashed" in job.stderr and "before all ranks had started" in job.stderr

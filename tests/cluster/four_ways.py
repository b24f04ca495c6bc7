"""Trains a small model on one rank, or on 32 with data, sharded, tensor and pipeline parallelism together.

Usage: four_ways.py FOLDER [TIMEOUT]. It saves after each step, and resumes from the folder. Rank 0 prints each loss,
and at the end a digest of all ranks' weights. While FOLDER/pause exists, the first attempt stops after its third step.
"""

import datetime
import hashlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

STEPS, BATCH, WIDTH, BLOCKS = 6, 32, 12, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 20), nn.Linear(20, WIDTH)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(self.norm(x))))


def on_one_rank(model):
    def forward_and_backward(x, y):
        loss = F.mse_loss(model(x), y)
        loss.backward()
        return loss.item()

    return model, forward_and_backward


def on_many_ranks(model):
    # Groups of replicas and of shards both span machines.
    mesh = init_device_mesh("cpu", (2, 4, 2, 2), mesh_dim_names=("replicas", "shards", "stages", "tensor"))
    data = mesh["replicas", "shards"]
    index, share = mesh.get_local_rank("stages"), mesh.get_local_rank("replicas") * 4 + mesh.get_local_rank("shards")
    part = model[2 * index : 2 * index + 2]
    for block in part:
        parallelize_module(block, mesh["tensor"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
        fully_shard(block, mesh=data)
    fully_shard(part, mesh=data)
    schedule = Schedule1F1B(PipelineStage(part, index, 2, "cpu", group=mesh.get_group("stages")), 2, F.mse_loss)

    def forward_and_backward(x, y):
        losses = []
        schedule.step(target=y.chunk(8)[share], losses=losses) if index else schedule.step(x.chunk(8)[share])
        total = torch.tensor(float(sum(loss.item() for loss in losses)))
        dist.all_reduce(total)
        return total.item() / (16 * 2)

    return part, forward_and_backward


def say(*words):
    if dist.get_rank() == 0:
        print(*words, flush=True)


folder = Path(sys.argv[1])
dist.init_process_group("mpi")
torch.manual_seed(0)
whole = nn.Sequential(*(Block() for _ in range(BLOCKS)))
batches = torch.randn(STEPS, 2, BATCH, WIDTH)
if sys.argv[2:]:
    dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("mpi", timeout=datetime.timedelta(seconds=float(sys.argv[2])))
model, forward_and_backward = (on_one_rank if dist.get_world_size() == 1 else on_many_ranks)(whole)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
(folder / f"rank-{dist.get_rank()}").write_text(str(os.getpid()))


def state(done):
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "done": done}


first = 0
if (folder / "saved/checkpoint.json").exists():
    dcp.load(saved := state(0), checkpoint_id=folder / "saved")
    set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])
    say("resumed", first := saved["done"])
for step in range(first, STEPS):
    optimizer.zero_grad()
    loss = forward_and_backward(*batches[step])
    optimizer.step()
    dcp.save(state(step + 1), checkpoint_id=folder / "saved")
    say("loss", loss)
    while step == 2 and (folder / "pause").exists():
        time.sleep(0.1)

own = b"".join(getattr(each, "to_local", each.detach)().detach().numpy().tobytes() for each in model.parameters())
dist.all_gather_object(parts := [None] * dist.get_world_size(), own)
say("weights", hashlib.sha256(b"".join(parts)).hexdigest())

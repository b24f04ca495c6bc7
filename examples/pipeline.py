"""Trains four layers in a V on two ranks: `pullback run --nproc-per-node 2 pipeline.py`."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, ScheduleZBVZeroBubble

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
x = torch.randn(64, 8)
layers = [nn.Sequential(nn.Tanh(), nn.Linear(8, 8)) for _ in range(4)]

stages = [PipelineStage(layers[index], index, 4, "cpu") for index in (rank, 3 - rank)]
schedule = ScheduleZBVZeroBubble(stages, n_microbatches=4, loss_fn=nn.MSELoss())
optimizer = torch.optim.AdamW([p for stage in stages for p in stage.submod.parameters()], lr=0.02)
for step in range(101):
    losses = []
    optimizer.zero_grad()
    if rank == 0:  # In a V, it has both the first stage and the last.
        schedule.step(x, target=x.sin(), losses=losses)
    else:
        schedule.step()
    optimizer.step()
    if losses and step % 50 == 0:
        print(f"step {step} loss {sum(losses) / 4:.4f}")

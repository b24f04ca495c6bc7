"""Fits a sharded matrix to rows that each rank has for itself: `pullback run --nproc-per-node 2 sharded.py`."""

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Shard, zeros

mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(mesh.get_local_rank())
rows = torch.randn(32, 4)
targets = rows @ torch.arange(8.0).view(4, 2)

weight = zeros(4, 2, device_mesh=mesh, placements=[Shard(0)], requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.2)
for _ in range(100):
    # Each rank's gradient of the whole matrix is only a term, so backward reduces and scatters it.
    whole = weight.full_tensor(grad_placements=[Partial()])
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(rows @ whole, targets).backward()
    optimizer.step()

learnt = weight.full_tensor()
if mesh.get_local_rank() == 0:
    print([round(value, 2) + 0.0 for value in learnt.flatten().tolist()])

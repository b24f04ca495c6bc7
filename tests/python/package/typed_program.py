"""A user's training script. mypy must accept it, and refuse exactly the lines that end in `type: ignore`."""

from pathlib import Path
from typing import assert_type

import pullback as pb
import pullback.nn.functional as F
from pullback import Tensor, nn
from pullback.utils.data import DataLoader, TensorDataset


class Classifier(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(width, 16), nn.LayerNorm(16), nn.Dropout(0.1))
        self.head = nn.Parameter(pb.randn(classes, 16) * 0.1)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(F.gelu(self.body(x.view(x.size(0), -1))), self.head)


@pb.no_grad()
def accuracy(model: nn.Module, x: Tensor, y: Tensor) -> float:
    logits: Tensor = model(x)
    return float((logits.argmax(dim=-1) == y).float().mean())


def train(folder: Path) -> float:
    pb.manual_seed(0)
    x, y = pb.randn(32, 2, 4), pb.randint(0, 3, (32,), dtype=pb.long)
    model = Classifier(8, 3).to(pb.device("cpu"))
    optimizer = pb.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = pb.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=4)
    compiled = pb.compile(model)
    loader = DataLoader(TensorDataset(x, y), batch_size=8, shuffle=True)
    for inputs, targets in loader:
        optimizer.zero_grad()
        with pb.autocast("cpu", dtype=pb.bfloat16):
            loss = assert_type(F.cross_entropy(compiled(inputs), targets), Tensor)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    pb.save(model.state_dict(), folder / "model.pt")
    model.load_state_dict(pb.load(folder / "model.pt"))
    return accuracy(model.eval(), x, y)


def results_have_their_types() -> None:
    x = assert_type(pb.zeros((2, 3), requires_grad=False), Tensor)
    assert_type(1 - x @ x.T / 2, Tensor)
    assert_type(x[0].absolute().sum(0, keepdim=True).add_(1, alpha=2), Tensor)
    assert_type(pb.add(x, 1, out=x), Tensor)
    assert_type(pb.concat([x, x], axis=1), Tensor)
    assert_type(pb.linalg.vector_norm(pb.special.expit(x)), Tensor)
    assert_type(x.max(), Tensor)
    assert_type(x.max(1).indices, Tensor)
    assert_type(x.chunk(2), tuple[Tensor, ...])
    assert_type(x.size(), pb.Size)
    assert_type(x.shape[0], int)


def mistakes(x: Tensor) -> None:
    pb.cumsum(x, 0, dtpye=pb.float32)  # type: ignore[call-arg]
    x.sum(dims=0)  # type: ignore[call-arg]
    x.transpose("0", 1)  # type: ignore[arg-type]
    F.linear(x, x, baias=x)  # type: ignore[call-arg]
    nn.Linear(2, 3, use_bias=False)  # type: ignore[call-arg]

"""A custom function, a hook, a drawn graph and per-sample gradients."""

from typing import Any

import pullback as pb


class StraightThrough(pb.autograd.Function):
    """Rounds in the forward pass, and lets the gradient through as if it had not."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: pb.Tensor) -> pb.Tensor:
        return x.round()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, grad: pb.Tensor) -> pb.Tensor:
        return grad


def loss_of(weight: pb.Tensor, x: pb.Tensor) -> pb.Tensor:
    return (x @ StraightThrough.apply(weight)).square().sum()


weight = pb.tensor([0.6, -1.2], requires_grad=True)
samples = pb.tensor([[1.0, 2.0], [3.0, 5.0]])

weight.register_hook(lambda grad: grad.clamp(-20, 20))
loss = loss_of(weight, samples)
print(pb.autograd.graph.to_dot(loss, {"weight": weight}))
loss.backward()
print("clipped gradient:", weight.grad)

per_sample = pb.func.vmap(pb.func.grad(loss_of), in_dims=(None, 0))(weight.detach(), samples)
print("gradient for each sample:", per_sample)

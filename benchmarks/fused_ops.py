"""Times the fused ops of a Llama-style block beside the compositions that they replace, at SmolLM2-135M's sizes."""

import time
from collections.abc import Callable

import pullback
import pullback.nn.functional as F
from pullback import Tensor

DOCUMENTS = [150, 131, 169]
TOKENS = sum(DOCUMENTS)
Function = Callable[..., Tensor]


def saved_bytes(function: Function, inputs: list[Tensor]) -> int:
    """The bytes that a call saves for its backward pass, inputs included."""
    saved = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with pullback.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        function(*inputs)
    return sum(saved.values())


def measure(function: Function, inputs: list[Tensor]) -> str:
    """The best CPU times of the forward and the backward pass, and what is saved between them."""
    forward, backward = [], []
    grad = pullback.randn_like(function(*inputs))
    for _ in range(100):
        start = time.thread_time()
        result = function(*inputs)
        middle = time.thread_time()
        pullback.autograd.grad(result, inputs, grad)
        backward.append(time.thread_time() - middle)
        forward.append(middle - start)
    return f"{min(forward) * 1e3:.2f} + {min(backward) * 1e3:.2f} ms, {saved_bytes(function, inputs) / 1024:,.0f} KiB"


def cases() -> list[tuple[str, list[tuple[int, ...]], Function, Function]]:
    """The name, the shapes of the inputs, the composition and the fused op."""
    weight, table = pullback.randn(576), pullback.randn(TOKENS, 32)
    wide_table = table.repeat(1, 2)[:, None]
    visible = pullback.block_diag(*(pullback.ones(length, length).tril() for length in DOCUMENTS)).bool()
    heads = [(1, 9, TOKENS, 64), (1, 3, TOKENS, 64), (1, 3, TOKENS, 64)]

    def masked(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(
            query, key.repeat_interleave(3, 1), value.repeat_interleave(3, 1), visible
        )

    def with_dropout(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        scores = (query / 8 @ key.repeat_interleave(3, 1).mT).masked_fill(~visible, -pullback.inf)
        return F.dropout(scores.softmax(-1), 0.1) @ value.repeat_interleave(3, 1)

    def by_document(dropout: float) -> Function:
        return lambda query, key, value: F.scaled_dot_product_attention(
            query, key, value, None, dropout, True, enable_gqa=True, document_lengths=DOCUMENTS
        )

    return [
        (
            "rms_norm",
            [(1, TOKENS, 576)],
            lambda x: x * (x.square().mean(-1, True) + 1e-5).rsqrt() * weight,
            lambda x: F.rms_norm(x, (576,), weight, 1e-5),
        ),
        (
            "rotary_embedding",
            [(1, TOKENS, 9, 64)],
            lambda x: x * wide_table + pullback.cat([-x[..., 32:], x[..., :32]], -1) * wide_table,
            lambda x: F.rotary_embedding(x, table, table),
        ),
        ("swiglu", [(1, TOKENS, 1536)] * 2, lambda gate, up: F.silu(gate) * up, F.swiglu),
        ("geglu", [(1, TOKENS, 1536)] * 2, lambda gate, up: F.gelu(gate, approximate="tanh") * up, F.geglu),
        ("attention", heads, masked, by_document(0)),
        ("attention with dropout", heads, with_dropout, by_document(0.1)),
    ]


if __name__ == "__main__":
    pullback.set_num_threads(1)
    for name, shapes, composed, fused in cases():
        inputs = [pullback.randn(shape, requires_grad=True) for shape in shapes]
        print(f"| {name} | {measure(composed, inputs)} | {measure(fused, inputs)} |")

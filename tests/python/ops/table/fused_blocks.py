"""The fused ops of a Llama-style block. PyTorch lacks them, so it runs their definitions."""

import torch

from ..rows import S, strided, t
from .composed_layers import UNIT, layer


def rotated(input, cosines, sines):
    pairs = cosines.shape[1]
    first, second, rest = input.split([pairs, pairs, input.shape[3] - 2 * pairs], 3)
    cosines, sines = cosines[:, None], sines[:, None]
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines, rest], 3)


def visible_keys(queries, keys, is_causal=False, document_lengths=None, window=None, queries_are_last=False):
    own = torch.arange(queries)[:, None] + (keys - queries if queries_are_last else 0)
    distance = own - torch.arange(keys)
    visible = distance >= 0 if is_causal or window else torch.ones(queries, keys, dtype=torch.bool)
    if window:
        visible = visible & (distance < window)
    if document_lengths:
        documents = torch.arange(len(document_lengths)).repeat_interleave(torch.tensor(document_lengths))
        visible = visible & (documents[own] == documents)
    return visible


def attended(query, key, value, attn_mask=None, *, scale=None, enable_gqa=False, soft_cap=None, factors=1, **seen):
    """`factors` multiply the weights, as dropout does."""
    if enable_gqa:
        key, value = (each.repeat_interleave(query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    scores = query @ key.mT * (scale or query.shape[-1] ** -0.5)
    if soft_cap:
        scores = soft_cap * (scores / soft_cap).tanh()
    if attn_mask is not None:
        scores = scores + attn_mask
    visible = visible_keys(*scores.shape[-2:], **seen).to(scores.device)
    blind = ~visible.any(-1, keepdim=True)
    return (scores.masked_fill(~(visible | blind), -torch.inf).softmax(-1) * visible * factors) @ value


DEFINITIONS = {
    "swiglu": lambda gate, up: torch.nn.functional.silu(gate) * up,
    "geglu": lambda gate, up: torch.nn.functional.gelu(gate, approximate="tanh") * up,
    "rotary_embedding": rotated,
    "scaled_dot_product_attention": attended,
    "rms_norm": torch.nn.functional.rms_norm,
}


def fused(name):
    def call(lib, *args, **kwargs):
        return (DEFINITIONS[name] if lib is torch else getattr(lib.nn.functional, name))(*args, **kwargs)

    return call


def defined(name, *samples):
    return layer(name, *samples, call=fused(name))


def qkv(queries, keys, heads=2, key_heads=2):
    return t(1, heads, queries, 2, **UNIT), t(1, key_heads, keys, 2, **UNIT), t(1, key_heads, keys, 2)


ROWS = [
    *(
        defined(name, S(t(2, 3), t(2, 3)), S(strided(2, 3), t(2, 3)), S(t(), t()), S(t(0, 2), t(0, 2)))
        for name in ("swiglu", "geglu")
    ),
    defined(
        "rotary_embedding",
        S(t(2, 2, 2, 4), t(2, 2), t(2, 2)),
        S(strided(1, 2, 2, 3), strided(2, 1), t(2, 1)),
        S(t(1, 0, 1, 2), t(0, 1), t(0, 1)),
    ),
    defined("rms_norm", S(strided(2, 2, 3), (2, 3), strided(2, 3)), S(t(3), (3,), None, 0.1), S(t(0, 3), (3,), t(3))),
    defined(
        "scaled_dot_product_attention",
        S(*qkv(4, 4), is_causal=True, document_lengths=[1, 3]),
        S(*qkv(4, 4), document_lengths=[2, 0, 2]),
        S(*qkv(4, 4), window=2),
        S(*qkv(2, 3), t(2, 3), soft_cap=0.5),
        S(*qkv(3, 2), is_causal=True, queries_are_last=True),
        S(*qkv(3, 4, 4), enable_gqa=True, document_lengths=[2, 2], window=2, soft_cap=0.7, queries_are_last=True),
    ),
]

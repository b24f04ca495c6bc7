"""Fused ops as people spell them by hand, and near misses that mean something else.

Each takes a tensor of shape [batch, length, width] with an even width, and a row of that width.
"""

import math

import pullback
import pullback.nn.functional as F


def causal(x):
    return pullback.ones(x.shape[1], x.shape[1], dtype=pullback.bool).triu(1)


def first_row_hidden(x):
    return causal(x) | (pullback.arange(x.shape[1]) == 0)[:, None]


def attention(scores_of, weights_of=lambda scores: scores.softmax(-1)):
    def attend(x, row):
        query, key, value = (each.unflatten(-1, (2, -1)).transpose(1, 2) for each in (x * row, x.sin(), x + row))
        return (weights_of(scores_of(query @ key.mT, x)) @ value).transpose(1, 2).flatten(2)

    return attend


def in_place(scores, x):
    scores *= 0.5
    scores += pullback.zeros_like(causal(x), dtype=x.dtype).masked_fill_(causal(x), -1e4)
    return scores.masked_fill_(causal(x).tril(1), -math.inf)


def through_a_view(scores, x):
    scores[..., 0] *= 2
    return scores


def mean_square(x, axis=-1):
    return x.pow(2).mean(axis, keepdim=True)


def centred(x, axis=-1):
    return x - x.mean(axis, keepdim=True)


def overwrites_its_input(x, row):
    x = x.detach().clone()
    scale = pullback.rsqrt(mean_square(x) + 1e-5)
    return x.add_(1) * scale * row


def partly_without_grad(x, row):
    with pullback.no_grad():
        scale = pullback.rsqrt(mean_square(x) + 1e-5)
    return x * scale


class StraightThrough(pullback.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.softmax(-1)

    @staticmethod
    def backward(ctx, grad):
        return grad


def rotary(turn, table=lambda row: row.detach()):
    def rotate(x, row):
        angles = pullback.arange(x.shape[1])[:, None] * table(row)
        cosines, sines = angles.cos(), angles.sin()
        return x * cosines + turn(x, x.shape[-1] // 2) * sines

    return rotate


def by_slices(x, half):
    return pullback.cat((-x[..., half:], x[..., :half]), dim=-1)


def by_chunks(x, half):
    first, second = x.chunk(2, dim=-1)
    return pullback.cat((-second, first), dim=-1)


def head_loss(logits_of=lambda logits: logits, **options):
    def loss(x, row):
        head = pullback.arange(7.0 * x.shape[-1]).view(7, -1).sin()
        targets = pullback.arange(x.shape[0] * x.shape[1]) % 7
        logits = logits_of(F.linear((x * row).float(), head))
        return F.cross_entropy(logits.view(-1, 7), targets, ignore_index=1, **options).to(x.dtype)

    return loss


SPELLINGS = {
    "spelled_attention": [
        attention(lambda scores, x: scores),
        attention(lambda scores, x: scores / math.sqrt(3)),
        attention(lambda scores, x: 0.5 * scores + x.detach()[:, None, None, :, 0]),
        attention(lambda scores, x: scores + first_row_hidden(x).to(x.dtype) * pullback.finfo(x.dtype).min),
        attention(lambda scores, x: (scores * 0.3).masked_fill(causal(x), -math.inf)),
        attention(lambda scores, x: scores.masked_fill(first_row_hidden(x), -1e9)),
        attention(lambda scores, x: scores.masked_fill(causal(x), -3.0)),
        attention(lambda scores, x: scores + x[:, None, None, :, 0]),
        attention(lambda scores, x: pullback.where(causal(x), -1e4, scores + x[:, None, :, :1])),
        attention(in_place),
        attention(lambda scores, x: scores, lambda scores: F.dropout(scores.softmax(-1, dtype=scores.dtype), 0.0)),
    ],
    "rms_norm": [
        lambda x, row: row * (x * pullback.rsqrt(mean_square(x) + 1e-5)),
        lambda x, row: x / (1e-5 + (x * x).mean(-1, keepdim=True)).sqrt(),
        lambda x, row: x * (mean_square(x) + 1e-5) ** -0.5 * row,
    ],
    "layer_norm": [
        lambda x, row: row * (centred(x) / pullback.sqrt(mean_square(centred(x)) + 1e-5)) + row.cos(),
        lambda x, row: row * centred(x) / (x.var(-1, unbiased=False, keepdim=True) + 1e-5).sqrt() + row,
        lambda x, row: centred(x) * pullback.rsqrt(x.var(-1, correction=0, keepdim=True) + 1e-5),
    ],
    "rotate_halves": [rotary(by_slices), rotary(by_chunks)],
    "head_loss": [head_loss(), head_loss(reduction="none"), head_loss(lambda logits: logits.float().contiguous())],
}

NEAR_MISSES = {
    "spelled_attention": [
        attention(lambda scores, x: scores, lambda scores: scores.softmax(-2)),
        attention(lambda scores, x: scores, lambda scores: scores.log_softmax(-1)),
        attention(lambda scores, x: scores, lambda scores: F.dropout(scores.softmax(-1), 0.5)),
        attention(lambda scores, x: scores, lambda scores: scores.softmax(-1).detach()),
        attention(lambda scores, x: scores, StraightThrough.apply),
        attention(lambda scores, x: scores * x.detach().mean()),
        attention(lambda scores, x: 2 / (scores.abs() + 1)),
        attention(lambda scores, x: scores.masked_fill(causal(x), x.detach().mean())),
        attention(lambda scores, x: pullback.add(scores, causal(x).to(x.dtype), alpha=-2)),
        attention(through_a_view),
    ],
    "rms_norm": [
        lambda x, row: x * pullback.rsqrt(mean_square(x, 1) + 1e-5),
        lambda x, row: x * pullback.rsqrt(mean_square(x + 1) + 1e-5),
        lambda x, row: x * pullback.rsqrt(x.pow(2).sum(-1, keepdim=True) / 0.5 + 1e-5),
        lambda x, row: x / (mean_square(x).sqrt() + 1e-2),
        lambda x, row: x * pullback.rsqrt(mean_square(x) + row.square()),
        overwrites_its_input,
        partly_without_grad,
    ],
    "layer_norm": [
        lambda x, row: centred(x) / (x.var(-1, keepdim=True) + 1e-5).sqrt(),
        lambda x, row: centred(x, 0) / (x.var(-1, correction=0, keepdim=True) + 1e-5).sqrt(),
    ],
    "rotate_halves": [
        rotary(lambda x, half: pullback.cat((-x[..., :half], x[..., half:]), dim=-1)),
        rotary(lambda x, half: pullback.cat((-x[..., 1::2], x[..., ::2]), dim=-1)),
        rotary(lambda x, half: pullback.cat((x[..., half:], -x[..., :half]), dim=-1)),
        rotary(by_slices, table=lambda row: row),
    ],
    "head_loss": [head_loss(lambda logits: logits / 2), head_loss(label_smoothing=0.1)],
}

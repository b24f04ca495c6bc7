"""Bad arguments raise the type of exception that PyTorch raises."""

import pytest
import torch

import pullback

# In these, `x` is a float32 [2, 3], `v` a float32 [3], `s` has no axes, `e` is [0, 3], and `i` is the int64 [0, 1].
BAD_CALLS = """
x + i; x.add_(x[None]); i.add_(0.5); i.div_(2); -(x > 0); (x > 0) - (x > 0); (x > 0) - 1; x & x; x + 'a'
i.add(i, alpha=0.5); i.sub(i, alpha=0.5); i ** -1; i // 0; i % 0; i.fmod(0); x.div(2, rounding_mode='up')
x.clamp(); m.where(x, x, x); x.masked_fill(x, 0); x.masked_fill(x > 0, v); v.tril()
x.half().masked_fill(x > 0, 1e9); x.isclose(x.double()); x.isclose(x, rtol=-1); F.gelu(x, approximate='no')
x.sum(2); x.sum((0, 0)); x.sum(-3); i.mean(); i.var(); i.norm(); e.amax(0); e.amax(); e.max(); e.max(0); e.argmax()
x.argmax(2); x.cumsum(2); x.sum_to_size(2, 2); x.topk(4); x.topk(-1); x.sort(2); x.softmax(2); i.softmax(0); s.sum(1)
x.view(4); x.view(-1, -1); x.t().view(6); x.reshape(-2, 3); e.reshape(0, -1); x.flatten(1, 0); x.unflatten(1, (2, 2))
x.unsqueeze(3); x.squeeze(2); x.permute(0); x.permute(0, 0); x.transpose(0, 2); x[None].t(); x.movedim((0, 1), (0,))
x.expand(3, 3); x.expand(3); x.expand(-1, 2, 3); v.expand(2, 3).add_(1); x.repeat(2); x.repeat(-1, 1); x.flip(0, 0)
x.narrow(1, 2, 2); x.narrow(1, 4, 0); x.narrow(1, 0, -1); s.narrow(0, 0, 1); x.select(0, 2); s.select(0, 0)
x.split(0); x.split([1, 2]); s.split(1); x.chunk(0); s.chunk(1); s.unbind(); x.unbind(2); x.slice_scatter(v)
x.diagonal(0, 1, 1); v.diagonal(); x[None].diag(); x.as_strided((9,), (1,)); x.as_strided((2,), (-1,))
m.cat([]); m.cat([x, v]); m.cat([s, s]); m.cat([x, x.t()]); m.cat([x], 2); m.stack([]); m.stack([x, v]); m.stack([x], 3)
F.pad(x, (1,)); F.pad(v, (1, 1, 1, 1)); F.pad(x, (-4, 0)); x.copy_(x.t()); x.fill_(v); i.byte().fill_(300); x.item()
x[2]; x[0, 0, 0]; x[::0]; x[i + 1]; x[i - 3]; x[v]; x[v > 0]; x[0.5]; x[i, m.arange(3)]; s[0]; e[i]
x.__setitem__(0, x); x.__setitem__(i, x.t()); x.__setitem__(i + 1, 0); x.__setitem__(i, x.double())
x.gather(1, i); x.gather(1, x); x.gather(1, i[None] + 2); x.gather(1, i[None] - 1); x.gather(2, i[None])
x.scatter(1, i[None] + 2, 1.0); x.scatter(1, i[None], x.double()); x.scatter(1, i[None], x[:, :1])
x.index_select(0, i + 1); x.index_select(0, i - 1); x.index_select(0, i[None]); x.index_select(0, v)
v.index_add(0, i + 2, v[:2]); x.index_add(0, i, x.t()); x.index_add(0, i, x.double()); x.index_put((i + 1,), v)
x @ x; x @ s; x.mm(v); x @ v.double(); x.bmm(x); x.mv(x); v.dot(x); v.dot(v[:2]); x.outer(v); m.addmm(v, x, x.t())
F.linear(x, x.t()); F.linear(x, x, v); F.linear(x, x.double()); F.layer_norm(x, (2,)); F.layer_norm(x, (3,), x)
F.embedding(i + 1, x); F.embedding(i - 1, x); F.embedding(v, x); F.embedding(i, v); F.one_hot(i, 1); F.one_hot(i - 1, 2)
F.one_hot(x); F.dropout(x, 1.5); F.mse_loss(x, x.t()); F.mse_loss(x, x, reduction='no'); F.cross_entropy(x, i + 2)
F.cross_entropy(x, i[:1]); F.cross_entropy(x, i.int()); F.cross_entropy(x, i, v[:2]); F.nll_loss(x, i + 2)
F.cross_entropy(x, i, label_smoothing=2.0); F.cross_entropy(x, i, reduction='no'); F.nll_loss(x, i[:1])
F.cross_entropy(x, i + 2, v); F.nll_loss(x, i - 1); x - (x > 0); x.scatter(1, i[None], 1e99)
F.scaled_dot_product_attention(x, x.t(), x); F.scaled_dot_product_attention(x, x, x.double())
m.zeros(-1); m.zeros(2.5); m.full((1,), 300, dtype=m.int8); m.arange(0, 1, 0); m.arange(1, 0); m.arange(m.inf)
m.linspace(0, 1, -1); m.eye(-1); m.rand(2, dtype=m.int64); m.randint(1, 1, (2,)); m.randperm(-1); x.uniform_(1, 0)
x.normal_(0, -1); x.bernoulli_(2.0); (x + 1).bernoulli(); (-x).multinomial(1); x.multinomial(4); x.multinomial(0)
m.eq(2, x); x.maximum(1); m.pow(2, 3); m.cat([x], out=x); m.gather(x, 0, i[None], out=m.empty(1, 2).double())
x.unfold(1, 4, 1); x.unfold(1, 1, 0); x.unfold(2, 1, 1); x.roll((1, 1), 0); x.tensor_split(0); x.hsplit(2); v.rot90()
m.einsum('ij,ij', x); m.einsum('i', x); m.einsum('ii', x); m.einsum('ij->k', x); m.einsum('i1', x); m.inner(x, v[:2])
m.einsum('ij,jk', x, x); m.tensordot(x, x, 1); m.tensordot(x, x, 3); m.meshgrid(x, indexing='ij'); v[:2].cross(v[:2], 0)
x.take(i + 6); x.masked_scatter(x > 0, v); x.masked_select(x); x.index_fill(0, i + 1, 0); v.repeat_interleave(-1)
v.repeat_interleave(i); x.scatter_reduce(0, i[None], x, 'no'); x.kthvalue(4); e.median(0); x.quantile(2.0); x.cumprod(2)
(i - 1).bincount(); x.histc(0); m.searchsorted(x, v); x.polygamma(-1); x.exponential_(0); m.poisson(-x); m.normal(x, -x)
m.randperm(300, dtype=m.int8); m.empty(2**40, 2**40); x + x.to('meta'); x.to('meta').cpu(); x.to('meta').sum().item()
F.softplus(i); F.gelu(i); F.gelu(i, approximate='tanh'); F.silu(i); F.leaky_relu(i); i.hypot(i); i.nextafter(i)
i.logaddexp(i); i.logaddexp2(i); i.igamma(i); i.igammac(i); x.index_add(0, i[:1], s); x.uniform_(0, m.inf)
x.half().uniform_(-6e4, 6e4); v.repeat_interleave(2, output_size=5); F.avg_pool2d(x[None], 2**62, padding=2**61)
s.double().addmm(x, x.t(), beta=2); s.double().addmv(x, v); s.double().baddbmm(x[None], x.t()[None])
x.long().add_(x.to_sparse()); x.long().to_sparse().mul_(0.5); x.long().to_sparse().div_(2)
"""


# PyTorch picks the type by the path that a call takes; we raise what it raises for the same fault elsewhere.
ONE_TYPE_FOR_ONE_FAULT = {"~x": "x.bitwise_not()", "x.index_add(0, i + 1, x)": "x.index_select(0, i + 1)"}


def raised_by(lib, call):
    x = lib.arange(1.0, 7).view(2, 3)
    names = {"x": x, "v": x[0].clone(), "s": x.sum(), "e": x[:0], "i": lib.arange(2), "m": lib, "F": lib.nn.functional}
    with pytest.raises((RuntimeError, TypeError, ValueError, IndexError)) as caught:
        eval(call, names)
    return caught.type


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("call", [call for line in BAD_CALLS.strip().splitlines() for call in line.split("; ")])
def test_bad_call_raises_what_pytorch_raises(call):
    assert issubclass(raised_by(pullback, call), raised_by(torch, call))


@pytest.mark.parametrize(("call", "alike"), ONE_TYPE_FOR_ONE_FAULT.items())
def test_one_fault_raises_one_type(call, alike):
    assert issubclass(raised_by(pullback, call), raised_by(torch, alike))


@pytest.mark.parametrize(
    "call",
    [
        "i.addcmul(i, i, value=0.5)",
        "i.index_add(0, i, i, alpha=0.5)",
        "i.outer(i).addmm_(i[:, None], i[None], beta=0.5)",
    ],
)
def test_a_fraction_that_scales_integers_is_refused_instead_of_truncated(call):
    assert raised_by(pullback, call) is RuntimeError

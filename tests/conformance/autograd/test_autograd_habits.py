"""Ways of using autograd in which gradients are easily lost."""

import copy
import functools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributed.pipelining._backward import stage_backward_input, stage_backward_weight
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@pytest.mark.beyond_pytorch("the recomputation stops before the noise is drawn")
def test_checkpointed_rrelu_is_differentiated_with_its_own_slopes():
    x = (-torch.rand(16) - 1).requires_grad_()
    out = checkpoint(nn.RReLU(), x, use_reentrant=False)
    out.sum().backward()
    assert_close(x.grad, (out / x).detach())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint_recomputes_under_the_autocast_of_its_first_run(dtype, reentrant):
    layer, x, grads = nn.Linear(4, 4), torch.randn(3, 4, requires_grad=True), []
    for run in (layer, functools.partial(checkpoint, layer, use_reentrant=reentrant)):
        with torch.autocast("cpu", dtype):
            out = run(layer(x).float())
        layer.zero_grad()
        out.float().square().sum().backward()
        grads.append(layer.weight.grad)
    assert_close(*grads, rtol=0.02, atol=0.02)


def test_checkpoint_with_a_context_function_survives_two_backward_passes():
    import contextlib

    x = torch.randn(3, requires_grad=True)
    out = checkpoint(
        torch.sin,
        x,
        use_reentrant=False,
        context_fn=lambda: (contextlib.nullcontext(), torch.autocast("cpu", enabled=False)),
    ).sum()
    out.backward(retain_graph=True)
    out.backward()
    assert_close(x.grad, 2 * x.detach().cos())


def test_pass_without_gradients_inside_autocast_does_not_affect_the_next():
    layer, x = nn.Linear(2, 2), torch.ones(1, 2)
    with torch.autocast("cpu"):
        with torch.no_grad():
            layer(x)
        out = layer(x)
    out.sum().backward()
    assert layer.weight.grad.tolist() == [[1, 1], [1, 1]]


@pytest.mark.beyond_pytorch("it caches the cast")
def test_autocast_sees_a_weight_that_changed_within_its_block():
    layer, x = nn.Linear(1, 1, bias=False), torch.ones(1, 1)
    with torch.autocast("cpu"):
        layer(x)
        layer.weight.data.fill_(3)
        assert layer(x).item() == 3


def test_retained_gradient_follows_a_write_through_a_view():
    h = torch.ones(3, requires_grad=True).clone()
    h.retain_grad()
    h[:1].mul_(5)
    (h * 2).sum().backward()
    assert h.grad.tolist() == [2, 2, 2]


@pytest.mark.beyond_pytorch("it divides two infinities")
@pytest.mark.parametrize(
    "name",
    [
        "logaddexp",
        "logaddexp2",
        "softplus",
        "logsigmoid",
        "silu",
        "mish",
        "bce",
        "logsumexp",
        "elu",
        "logcumsumexp",
        "soft_margin",
    ],
)
def test_second_derivative_vanishes_far_from_the_bend(name):
    function = {
        "logaddexp": lambda t: torch.logaddexp(t, torch.zeros_like(t)),
        "logaddexp2": lambda t: torch.logaddexp2(t, torch.zeros_like(t)),
        "bce": lambda t: F.binary_cross_entropy_with_logits(t, torch.ones_like(t)),
        "logsumexp": lambda t: t.logsumexp(0),
        "logcumsumexp": lambda t: t.logcumsumexp(0),
        "soft_margin": lambda t: F.soft_margin_loss(t, torch.ones_like(t)),
    }.get(name) or getattr(F, name)
    x = torch.tensor([-2000.0, 2000.0], dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
    assert_close(torch.autograd.grad(slope.sum(), x)[0], torch.zeros_like(x))


@pytest.mark.beyond_pytorch("it gives NaN")
def test_second_derivative_of_sinc_at_zero():
    x = torch.zeros((), dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(x.sinc(), x, create_graph=True)
    assert torch.autograd.grad(slope, x)[0].item() == pytest.approx(-(math.pi**2) / 3)


@pytest.mark.parametrize("name", ["prod", "cumprod"])
def test_second_derivative_of_a_product_with_two_zeros(name):
    x = torch.tensor([2.0, 0.0, 3.0, 0.0], dtype=torch.float64)
    hessian = torch.autograd.functional.hessian(lambda t: t.prod() if name == "prod" else t.cumprod(0)[-1], x)
    expected = torch.zeros_like(hessian)
    expected[1, 3] = expected[3, 1] = 6
    assert_close(hessian, expected)


def test_spread_and_distance_of_equal_values_have_a_zero_gradient():
    for function in (
        torch.std,
        lambda t: torch.std_mean(t, 0)[0],
        lambda t: (t - 1).norm(),
        lambda t: (t - 1).norm(3),
        lambda t: torch.cdist(t, t),
        F.pdist,
        lambda t: torch.dist(t, t.detach()),
    ):
        x = torch.ones(3, 2, requires_grad=True)
        function(x).sum().backward()
        assert x.grad.eq(0).all()


def test_vmap_over_the_functional_jacobian_is_right_or_raises():
    x = torch.randn(4, 3)
    try:
        found = torch.func.vmap(lambda row: torch.autograd.functional.jacobian(lambda t: t.square().sum(), row))(x)
    except RuntimeError:
        return
    assert_close(found, 2 * x)


def test_jvp_through_vmap_of_layers():
    net, x, v = (
        nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.GELU()).double(),
        torch.randn(5, 3).double(),
        torch.randn(5, 3).double(),
    )
    found = torch.func.jvp(torch.func.vmap(net), (x,), (v,))[1]
    assert_close(found, (net(x + 1e-6 * v) - net(x - 1e-6 * v)) / 2e-6, rtol=1e-5, atol=1e-6)


def test_subclass_parameter_keeps_type_and_attributes_through_copy_and_conversion():
    class Tagged(nn.Parameter):
        pass

    class Metres(torch.Tensor):
        pass

    layer = nn.Linear(2, 2)
    layer.weight = Tagged(torch.ones(2, 2))
    layer.weight.tag = "no decay"
    layer.register_buffer("length", torch.ones(2).as_subclass(Metres))
    layer.double()
    assert (type(layer.weight), layer.weight.tag, type(layer.length)) == (Tagged, "no decay", Metres)
    assert type(copy.deepcopy(layer.weight)) is Tagged


@pytest.mark.beyond_pytorch("its weight half raises")
def test_halves_with_a_hook_on_an_activation_and_a_write_through_a_view():
    def run(layers, x):
        h = layers[0](x)
        h.register_hook(lambda grad: grad * 3)
        h = h.clone()
        h[:, :2].mul_(layers[1].bias[:2])
        return layers[1](F.layer_norm(h, (4,), layers[0].bias)).square().sum()

    plain, start = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)]), torch.randn(3, 4)
    split, x, y = copy.deepcopy(plain), start.clone().requires_grad_(), start.clone().requires_grad_()
    run(plain, x).backward()
    grads, pending = stage_backward_input([run(split, y)], None, [y], split.parameters())
    stage_backward_weight(split.parameters(), pending)
    assert_close([grads[0], *(p.grad for p in split.parameters())], [x.grad, *(p.grad for p in plain.parameters())])


def test_halves_with_module_backward_hooks_that_change_gradients():
    plain, start = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), torch.randn(3, 4)
    split, x, y = copy.deepcopy(plain), start.clone().requires_grad_(), start.clone().requires_grad_()
    for net in (plain, split):
        net[2].register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2,))
        net[2].register_full_backward_hook(lambda module, grads, _: (grads[0] * 3,))
        net[0].weight.register_hook(lambda grad: grad * 5)
    plain(x).square().sum().backward()
    grads, pending = stage_backward_input([split(y).square().sum()], None, [y], split.parameters())
    stage_backward_weight(split.parameters(), pending)
    assert_close([grads[0], *(p.grad for p in split.parameters())], [x.grad, *(p.grad for p in plain.parameters())])


def test_vmap_of_jvp_follows_a_write_into_an_earlier_view():
    def overwrite(old, new):
        out = old.clone()
        row = out[0]
        out.copy_(new)
        return row

    old, new, v = torch.randn(2, 3, 4), torch.randn(2, 4, 3), torch.randn(2, 4, 3)
    found = torch.func.vmap(lambda a, b, t: torch.func.jvp(functools.partial(overwrite, a), (b,), (t,)), (1, 2, 2))(
        old, new, v
    )
    assert_close(found, (new[0].t(), v[0].t()))


@pytest.mark.beyond_pytorch("it refuses")
def test_ensemble_stacked_inside_jvp():
    heads, x, v = [nn.Linear(3, 2) for _ in range(2)], torch.randn(3), torch.randn(3)

    def run(t):
        weights, _ = torch.func.stack_module_state(heads)
        return torch.func.vmap(lambda own: torch.func.functional_call(heads[0], own, t))(weights)

    assert_close(torch.func.jvp(run, (x,), (v,))[1], torch.stack([head.weight @ v for head in heads]))


def test_per_sample_gradients_through_slices_and_tied_weights():
    model = nn.Sequential(nn.Embedding(5, 4, padding_idx=0), nn.GroupNorm(1, 6), nn.Linear(4, 5, bias=False))
    model[2].weight = model[0].weight
    ids, weights = torch.randint(5, (3, 1, 6)), dict(model.named_parameters())
    loss_of = lambda own, row: torch.func.functional_call(model, own, row)[:, 1::2, ::2].square().sum()
    found = torch.func.vmap(torch.func.grad(loss_of), (None, 0))(weights, ids)
    expected = torch.stack(
        [torch.autograd.grad(model(row)[:, 1::2, ::2].square().sum(), model[0].weight)[0] for row in ids]
    )
    assert_close(found["0.weight"], expected, rtol=1e-4, atol=1e-4)


def test_custom_function_that_writes_in_place_under_jvp_and_grad():
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return x.mul_(3)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.mark_dirty(inputs[0])

        @staticmethod
        def backward(ctx, grad):
            return grad * 3

        @staticmethod
        def jvp(ctx, tangent):
            return tangent.mul_(3)

    def run(x):
        h = x * 1
        Triple.apply(h)
        return h.sum()

    x = torch.ones(2)
    assert (torch.func.grad(run)(x).tolist(), [each.item() for each in torch.func.jvp(run, (x,), (x,))]) == (
        [3, 3],
        [6, 6],
    )


def test_view_from_a_custom_function_after_a_write_to_its_base_is_right_or_raises():
    class Alias(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x[:]

        @staticmethod
        def backward(ctx, grad):
            return grad

    x = torch.ones(2, requires_grad=True)
    h = x * 1
    view = Alias.apply(h)
    try:
        h.mul_(3)
        view.sum().backward()
    except RuntimeError:
        return
    assert x.grad.tolist() == [3, 3]


def test_columns_zeroed_in_place_get_no_gradient():
    layer = nn.Linear(2, 3)
    out = layer(torch.ones(2, 4, 2))
    out[..., :2] = 0
    out.sum().backward()
    assert layer.bias.grad.tolist() == [0, 0, 8]


def test_subclass_stays_through_norms_custom_functions_and_checkpoints():
    class Scan(torch.Tensor):
        pass

    x = torch.randn(4, 2).as_subclass(Scan).requires_grad_()
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(0.1), nn.LayerNorm(2))
    out = checkpoint(net, x, use_reentrant=False)
    out.sum().backward()
    assert type(out) is Scan and type(net[0].weight.grad) is torch.Tensor and x.grad.shape == (4, 2)


@pytest.mark.parametrize(
    "name",
    [
        "encoder",
        "lstm_cell",
        "gru",
        "lstm",
        "index_put",
        "cat",
        "cdist",
        "grid_sample",
        "bilinear",
        "prelu",
        "conv_transpose",
        "addmm",
        "baddbmm",
        "einsum",
        "bce",
        "embedding_bag",
        "kl_div",
        "cosine",
        "attention",
        "mv",
        "dot",
    ],
)
def test_autocast_accepts_a_mix_of_float32_and_bfloat16(name):
    low, full, index = torch.rand(2, 4, 4).bfloat16().requires_grad_(), torch.rand(2, 4, 4), torch.tensor([1, 0])
    run = {
        "encoder": lambda: nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).eval()(
            low, src_key_padding_mask=full[:, 0]
        ),
        "lstm_cell": lambda: nn.LSTMCell(4, 4)(low[0], (full[0], full[1]))[0],
        "gru": lambda: nn.GRU(4, 4)(low, full[:1])[0],
        "lstm": lambda: nn.LSTM(4, 4)(low)[0],
        "index_put": lambda: low.index_put((index,), low),
        "cat": lambda: torch.stack([torch.cat([low, full]), torch.cat([full, full])]),
        "cdist": lambda: torch.cdist(low, full),
        "grid_sample": lambda: F.grid_sample(low[None], full[None, ..., :2], align_corners=False),
        "bilinear": lambda: nn.Bilinear(4, 4, 2)(low.float(), full),
        "prelu": lambda: nn.PReLU()(low),
        "conv_transpose": lambda: nn.ConvTranspose1d(4, 2, 2)(low),
        "addmm": lambda: torch.addmm(full[0], low[0], full[1]),
        "baddbmm": lambda: torch.baddbmm(full, low, full),
        "einsum": lambda: torch.einsum("bij,bjk->bik", low, full),
        "bce": lambda: F.binary_cross_entropy(low, full),
        "embedding_bag": lambda: F.embedding_bag(
            index[None], full[0], per_sample_weights=low[0, :1, :2].float(), mode="sum"
        ),
        "kl_div": lambda: (
            F.kl_div(low, full, reduction="sum")
            + F.mse_loss(low, full)
            + F.cross_entropy(low[0], torch.arange(4), full[0, 0])
        ),
        "cosine": lambda: F.cosine_similarity(low, full),
        "attention": lambda: F.scaled_dot_product_attention(low, full, full, full),
        "mv": lambda: low[0] @ full[0, 0],
        "dot": lambda: low[0, 0] @ full[0, 0],
    }[name]
    with torch.autocast("cpu"):
        out = run()
    out.sum().backward()
    assert low.grad.dtype == torch.bfloat16 and low.grad.isfinite().all()

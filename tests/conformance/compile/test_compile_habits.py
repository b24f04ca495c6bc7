"""Ways of writing a step that compiled code must follow."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close


@pytest.mark.beyond_pytorch("it reuses code for separate inputs")
def test_inputs_that_overlap_only_in_a_later_call_see_each_others_writes(compile):
    def step(a, b):
        a.mul_(3)
        return a - b

    fast = compile(step)
    fast(torch.ones(4), torch.ones(4))
    for start in (2, 1, 4, 0):
        base, other = torch.arange(8.0), torch.arange(8.0)
        assert_close(
            (fast(base[:4], base[start : start + 4]), base), (step(other[:4], other[start : start + 4]), other)
        )


@pytest.mark.beyond_pytorch("an assertion fails")
def test_view_of_an_input_that_overlaps_a_written_one(compile):
    def step(whole, tail):
        whole.add_(50)
        return tail[0], tail.view(-1)

    base = torch.arange(6.0).view(3, 2)
    row, flat = compile(step)(base, base[1:])
    assert (row.tolist(), flat.tolist()) == ([52, 53], [52, 53, 54, 55])
    row.zero_()
    assert base[1].tolist() == [0, 0]


@pytest.mark.beyond_pytorch("the write is lost")
def test_write_through_an_op_that_returns_its_input_reaches_the_input(compile):
    for same in (
        lambda t: F.dropout(t, 0.5, False),
        lambda t: t.contiguous(),
        lambda t: t.float(),
        lambda t: F.dropout(t, 0.0),
    ):
        x = torch.ones(3)
        compile(lambda t: same(t).mul_(2))(x)
        assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize("dynamic", [False, True])
def test_writes_that_read_other_positions_of_their_target(compile, dynamic):
    def shift(x):
        x[1:] = x[:-1].clone()

    def mirror(x):
        x[torch.arange(x.shape[0])] = x * 2
        x.add_(x.flip(0))

    for write in (
        shift,
        mirror,
        lambda x: x.copy_(x.t() * 1.0),
        lambda x: torch._foreach_add_([x], [x.flip(0)]),
        lambda x: x.sub_(x.roll(1, 1)),
        lambda x: x.div_(x[0].clone()),
        lambda x: x.sub_(x.mean(0)),
    ):
        fast = compile(write, dynamic=dynamic)
        for size in (5, 70):
            x = torch.rand(size, size) + 1
            expected = x.clone()
            write(expected), fast(x)
            assert_close(x, expected)


def test_write_to_one_element_of_an_expanded_tensor_shows_in_all(compile):
    def step(x):
        wide = (x + 1).expand(3)
        wide[1] = 7
        return wide * 1

    assert compile(step)(torch.zeros(1)).tolist() == [7, 7, 7]


@pytest.mark.beyond_pytorch("it loses the strides")
def test_as_strided_after_a_write_sees_the_memory_of_a_strided_input(compile):
    def step(x):
        x.add_(1)
        return x.as_strided((4,), (1,)) * 1

    assert compile(step)(torch.arange(0, 80, 10)[::2]).tolist() == [1, 10, 21, 30]


def test_results_that_are_separate_in_eager_share_no_memory(compile):
    def step(state, w):
        new = state + 1
        state.copy_(new)
        with torch.no_grad():
            quiet = w * 2
        return new, state.clone(), quiet, w * 2, w * 2, w * 1, torch.zeros(2), torch.zeros(2)

    state, w = torch.zeros(2), torch.ones(2, requires_grad=True)
    results = compile(step)(state, w)
    assert [each.requires_grad for each in results] == [False] * 3 + [True] * 3 + [False] * 2
    assert len({each.data_ptr() for each in (*results, state, w)}) == 10


@pytest.mark.beyond_pytorch("the detached result requires a gradient")
def test_views_keep_their_gradient_beside_a_detached_alias(compile):
    def step(x):
        h = x.exp()
        return h[:2], h[2:], h.detach()

    x = torch.randn(4, requires_grad=True)
    low, high, quiet = compile(step)(x)
    (low.sum() + 2 * high.sum()).backward()
    assert not quiet.requires_grad
    assert_close(x.grad, x.detach().exp() * torch.tensor([1, 1, 2, 2]))


def test_custom_function_takes_one_tensor_twice_and_writes_inside(compile):
    class Blend(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b, c):
            out = a * 2
            out += b
            return out

        @staticmethod
        def backward(ctx, grad):
            return grad * 2, None, grad * 5

    x = torch.randn(3, requires_grad=True)
    compile(lambda t: Blend.apply(t, t, t).sum())(x).backward()
    assert x.grad.tolist() == [7, 7, 7]


def test_custom_function_that_dirties_a_view_keeps_its_backward_for_the_base(compile):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.mul_(3))
            return x

        @staticmethod
        def backward(ctx, grad):
            return grad * 10

    def step(x):
        h = x + 0
        Triple.apply(h[:2])
        return h.sum()

    x = torch.ones(3, requires_grad=True)
    out = compile(step)(x)
    out.backward()
    assert (out.item(), x.grad.tolist()) == (7, [10, 10, 1])


@pytest.mark.parametrize("budget", [0.0, 0.5])
@pytest.mark.beyond_pytorch("backward draws new numbers")
def test_backward_under_a_memory_budget_uses_the_forward_random_numbers(compile, request, budget):
    request.addfinalizer(lambda: setattr(torch._functorch.config, "activation_memory_budget", 1.0))
    torch._functorch.config.activation_memory_budget = budget
    x = torch.ones(64, requires_grad=True)
    out = compile(lambda t: F.dropout(t, 0.5) * torch.rand_like(t))(x)
    torch.rand(5)
    out.sum().backward()
    assert_close(x.grad, out.detach())


@pytest.mark.parametrize("where", ["inside", "outside", "second call"])
@pytest.mark.beyond_pytorch("backward raises")
def test_buffer_written_after_its_read_does_not_change_the_gradient(compile, where):
    def step(x, scale):
        out = (x * (scale + 1)).sin()
        if where != "outside":
            scale.mul_(2)
        return out

    fast, x, scale = compile(step), torch.randn(8, requires_grad=True), torch.ones(8)
    out = fast(x, scale)
    if where == "outside":
        scale.mul_(2)
    if where == "second call":
        fast(x, scale)
    out.sum().backward()
    assert_close(x.grad, 2 * (2 * x.detach()).cos())


def test_write_to_an_input_whose_view_was_saved_is_noticed(compile):
    x, w = torch.randn(2, 3, 4), torch.randn(5, 4, requires_grad=True)
    out = compile(lambda a, b: F.linear(a, b))(x, w)
    x.add_(1)
    with pytest.raises(RuntimeError, match="(?i)in-?.?place"):
        out.sum().backward()


def test_tokens_and_labels_cut_from_one_buffer_over_changing_sizes(compile):
    def loss_of(table, tokens, labels):
        return F.cross_entropy(F.embedding(tokens, table).flatten(0, 1), labels.flatten())

    fast, table = compile(loss_of), torch.randn(6, 6, requires_grad=True)
    for rows, length in ((2, 5), (3, 4), (1, 7), (2, 2), (4, 9)):
        text = torch.randint(6, (rows, length))
        found, expected = (torch.autograd.grad(f(table, text[:, :-1], text[:, 1:]), table) for f in (fast, loss_of))
        assert_close(found, expected)


def test_cache_written_at_a_moving_position(compile):
    def step(cache, x, position):
        cache[position] = x
        return cache[max(position - 2, 0) : position + 1].sum(0) + cache[position - 1]

    fast, cache, expected = compile(step), torch.zeros(6, 2), torch.zeros(6, 2)
    for position in (2, 3, 4, 5, 0, 1):
        x = torch.randn(2)
        assert_close((fast(cache, x, position), cache), (step(expected, x, position), expected))


def test_sizes_computed_from_a_dynamic_length(compile):
    def step(x, kernel):
        n = x.shape[-1]
        low = F.conv1d(x, kernel, stride=2, padding=1 + n % 2)
        return (
            low.sum()
            + x.diff()[..., -(n // 3) :].square().sum()
            + x[..., ::3].sum() / n
            + F.avg_pool1d(x, 2, ceil_mode=True).square().sum()
        )

    fast, kernel = compile(step, dynamic=True), torch.randn(1, 1, 4, requires_grad=True)
    for length in (9, 10, 3, 2, 17):
        x = torch.randn(1, 1, length, requires_grad=True)
        found, expected = ((out := f(x, kernel), torch.autograd.grad(out, (x, kernel))) for f in (fast, step))
        assert_close(found, expected)


def test_fused_integer_arithmetic_keeps_its_width(compile):
    def step(x):
        negated = -x.abs()
        return (
            torch.cat([negated, negated]).sum(),
            (x + x).short(),
            torch.arange(4) * 2_000_000_000,
            (x.int() - 203) // 2,
            (x.int() - 203) % 2,
        )

    found = compile(step)(torch.tensor([200, 128], dtype=torch.uint8))
    assert [each.tolist() for each in found] == [368, [144, 0], [0, 2e9, 4e9, 6e9], [-2, -38], [1, 1]]


def test_explicit_cast_to_half_precision_rounds_when_fused(compile):
    def step(x):
        return (x.half() * x.half()).float(), x - x.bfloat16().float()

    x = torch.tensor([5000.0, 1.001])
    assert_close(compile(step)(x), step(x), rtol=0, atol=0)


@pytest.mark.beyond_pytorch("they overflow")
def test_fused_hyperbolic_functions_near_the_largest_float(compile):
    x = torch.tensor([89.2, -89.2, 1e-6] * 8)
    assert_close(
        compile(lambda t: (t.sinh(), t.cosh()))(x),
        (x.double().sinh().float(), x.double().cosh().float()),
        rtol=1e-5,
        atol=0,
    )


@pytest.mark.beyond_pytorch("it refuses")
def test_assigning_data_leaves_earlier_views_with_the_old_values(compile):
    def step(x):
        before = x[:]
        x.data = x * 2
        return before + 0, x + 0

    x = torch.ones(2)
    assert [each.tolist() for each in (*compile(step)(x), x)] == [[1, 1], [2, 2], [2, 2]]


@pytest.mark.beyond_pytorch("it differentiates the forward")
def test_compiled_per_sample_gradients_use_the_custom_backward(compile):
    class Through(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x):
            return x.round()

        @staticmethod
        def setup_context(ctx, inputs, output):
            pass

        @staticmethod
        def backward(ctx, grad):
            return grad

    w, x = torch.randn(3), torch.randn(4, 3)
    per_sample = torch.func.vmap(torch.func.grad(lambda a, row: (Through.apply(a) * row).sum()), (None, 0))
    assert_close(compile(per_sample)(w, x), x)


def test_reads_after_a_write_through_another_alias(compile):
    def step(x, y):
        flat = x.view(-1)
        before = flat * 1
        x.tanh_()
        flat[1::2].add_(y)
        return before, flat * flat, torch.where(x > 0, -y, y)

    x = torch.randn(2, 3)
    assert_close(compile(step)(x.clone(), 0.5), step(x.clone(), 0.5))


def test_custom_op_that_writes_to_a_slice_through_numpy(compile):
    @torch.library.custom_op("reported::count_up", mutates_args=["x"])
    def count_up(x: torch.Tensor) -> None:
        x.numpy()[...] += 1

    def step(x):
        before = x * 2
        count_up(x[1])
        return before, x * 2

    x = torch.zeros(2, 2)
    assert [each.tolist() for each in (*compile(step)(x), x)] == [[[0, 0], [0, 0]], [[0, 0], [2, 2]], [[0, 0], [1, 1]]]


def test_recomputed_batch_norm_updates_its_statistics_once(compile, request):
    plain, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 1)), torch.randn(5, 3)
    model = copy.deepcopy(plain)
    request.addfinalizer(lambda: setattr(torch._functorch.config, "activation_memory_budget", 1.0))
    torch._functorch.config.activation_memory_budget = 0.0
    fast = compile(model)
    (fast(x).sum() + fast(2 * x).sum()).backward()
    (plain(x).sum() + plain(2 * x).sum()).backward()
    assert_close((list(model.buffers()), model[0].weight.grad), (list(plain.buffers()), plain[0].weight.grad))


def test_compiled_spectral_norm_is_called_twice_before_backward(compile):
    plain, x = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3)), torch.randn(5, 3)
    model = copy.deepcopy(plain)
    fast = compile(model)
    for net in (fast, plain):
        (net(x).square().sum() - net(x + 1).square().sum()).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.beyond_pytorch("backward raises")
def test_input_that_eager_does_not_save_may_be_refilled_before_backward(compile):
    def step(x, w):
        return ((x - 1) * w).sum() + (x.half().float() * w).sum() + (w * (x > 0)).sum()

    x, w = torch.tensor([3.0, -2.0]), torch.ones(2, requires_grad=True)
    out = compile(step)(x, w)
    x.zero_()
    out.backward()
    assert w.grad.tolist() == [6, -5]


@pytest.mark.parametrize("forward_writes", [False, True])
@pytest.mark.beyond_pytorch("its partitioner raises if forward writes too")
def test_custom_backward_updates_a_saved_buffer(compile, forward_writes):
    class Watch(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, peak):
            ctx.save_for_backward(peak)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            (peak,) = ctx.saved_tensors
            peak.add_(grad)
            return grad * 2, None

    def step(x, peak):
        if forward_writes:
            peak.mul_(0.5)
        return Watch.apply(x, peak)

    x, peak = torch.ones(2, requires_grad=True), torch.ones(2)
    (compile(step)(x, peak) * 4).sum().backward()
    assert peak.tolist() == [4.5 if forward_writes else 5] * 2


@pytest.mark.parametrize("budget", [1.0, 0.0])
def test_custom_backward_may_reuse_its_saved_inputs_for_the_gradients(compile, request, budget):
    class Gate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, grad):
            a, b = ctx.saved_tensors
            return b.mul_(grad), a.mul_(grad)

    def step(x, w):
        h = x @ w
        return Gate.apply(h + 1, h.sin()).square().sum()

    request.addfinalizer(lambda: setattr(torch._functorch.config, "activation_memory_budget", 1.0))
    torch._functorch.config.activation_memory_budget = budget
    x, w = torch.randn(3, 4), torch.randn(4, 4, requires_grad=True)
    assert_close(torch.autograd.grad(compile(step)(x, w), w), torch.autograd.grad(step(x, w), w))


def test_retain_grad_hooks_and_detach_in_place_inside_a_compiled_function(compile):
    def step(x):
        h, cut = x * 2, x * 3
        h.retain_grad()
        h.register_hook(lambda grad: grad * 10)
        cut.detach_()
        return (h * cut).sum(), h, cut

    x = torch.ones(2, requires_grad=True)
    out, h, cut = compile(step)(x)
    out.backward()
    assert (x.grad.tolist(), h.grad.tolist(), cut.requires_grad) == ([60, 60], [30, 30], False)


@pytest.mark.beyond_pytorch("it ignores the hook")
def test_backward_hook_added_after_the_first_call_is_used(compile):
    layer, x = nn.Identity(), torch.ones(2, requires_grad=True)
    fast = compile(lambda t: layer(t * 1) * 3)
    fast(x)
    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2,))
    fast(x).sum().backward()
    assert x.grad.tolist() == [6, 6]


def test_written_input_returned_beside_its_detached_alias(compile):
    def step(h, leaf):
        quiet = h.detach()
        with torch.no_grad():
            leaf.add_(1)
        return h.mul_(3), quiet

    x, other = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    out, quiet = compile(step)(x * 2, other)
    out.sum().backward()
    assert (x.grad.tolist(), quiet.tolist(), other.tolist()) == ([6, 6], [6, 6], [2, 2])


def test_saved_tensor_hooks_around_a_compiled_function_may_compress(compile):
    x, w = torch.tensor([1.001, 2.0]), torch.ones(2, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.bfloat16(), lambda t: t.float()):
        out = compile(lambda a, b: (a * b).sum())(x, w)
    out.backward()
    assert w.grad.tolist() == [1, 2]

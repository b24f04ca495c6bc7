"""The fused ops of a Llama-style block, at sizes that span several vectors, tiles and threads."""

import itertools

import pytest
import torch

import pullback
import pullback.nn.functional as F
from pullback.utils.checkpoint import checkpoint
from pullback.utils.flop_counter import FlopCounterMode

from .table.fused_blocks import DEFINITIONS, attended, visible_keys

attention = F.scaled_dot_product_attention
both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])


def drawn(*shapes, dtype="float64"):
    generator = torch.Generator().manual_seed(0)
    arrays = [torch.randn(shape, generator=generator, dtype=getattr(torch, dtype)).numpy() for shape in shapes]
    return [pullback.tensor(array, requires_grad=True) for array in arrays]


def in_torch(tensor):
    return torch.tensor(tensor.detach().numpy(), dtype=torch.float64, requires_grad=tensor.requires_grad)


def with_gradients(lib, function, inputs):
    result = function(*inputs)
    grad = lib.arange(result.numel(), dtype=lib.float64).sin().view(result.shape).to(result.dtype)
    return [result, *lib.autograd.grad(result, [each for each in inputs if each.requires_grad], grad)]


def assert_agree(ours, theirs, inputs):
    tolerance = 2e-5 if inputs[0].dtype == pullback.float32 else 1e-12
    expected = with_gradients(torch, theirs, [in_torch(each) for each in inputs])
    for actual, wanted in zip(with_gradients(pullback, ours, inputs), expected, strict=True):
        torch.testing.assert_close(
            in_torch(actual), wanted, rtol=tolerance, atol=tolerance * max(wanted.abs().max().item(), 1)
        )


def saved_bytes(function, *inputs):
    """The bytes that a call saves, apart from its inputs."""
    saved = {}

    def note(tensor):
        saved[tensor.data_ptr()] = tensor.numel() * tensor.element_size()
        return tensor

    with pullback.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        function(*inputs)
    return sum(size for address, size in saved.items() if address not in [each.data_ptr() for each in inputs])


@both_dtypes
@pytest.mark.parametrize("frozen", [0, 1, None])
def test_rms_norm_of_heads_that_are_a_slice_of_a_wider_tensor(dtype, frozen):
    inputs = drawn((2, 90, 7 * 45), (45,), dtype=dtype)
    if frozen is not None:
        inputs[frozen].requires_grad_(False)

    def normed(rms_norm):
        return lambda x, weight: rms_norm(x[..., 45 : 5 * 45].unflatten(2, (4, 45)), (45,), weight, 1e-6)

    assert_agree(normed(F.rms_norm), normed(DEFINITIONS["rms_norm"]), inputs)


@both_dtypes
@pytest.mark.parametrize("pairs", [0, 11, 32])
def test_rotary_embedding_of_a_slice_with_its_heads_outermost(dtype, pairs):
    x, angles = drawn((2, 5, 70, 64), (80, pairs), dtype=dtype)

    def turned(rotate):
        return lambda x, cosines, sines: rotate(x.transpose(1, 2)[:, :, 1:4], cosines[10:], sines[10:])

    tables = [angles.detach().cos(), angles.detach().sin()]
    assert_agree(turned(F.rotary_embedding), turned(DEFINITIONS["rotary_embedding"]), [x, *tables])


@both_dtypes
@pytest.mark.parametrize("name", ["swiglu", "geglu"])
def test_gated_activations_of_the_halves_of_one_tensor(dtype, name):
    def gated(function):
        return lambda x: function(*(x * 30).chunk(2, -1))

    assert_agree(gated(getattr(F, name)), gated(DEFINITIONS[name]), drawn((3, 50, 2 * 77), dtype=dtype))


def test_little_is_saved_besides_the_inputs():
    x, weight, table = drawn((2, 50, 3, 16), (16,), (50, 8))
    assert saved_bytes(lambda x, weight: F.rms_norm(x, (16,), weight), x, weight) == 2 * 50 * 3 * 8
    assert saved_bytes(lambda table: F.rotary_embedding(x, table, table), table.detach()) == 0
    assert saved_bytes(F.swiglu, x, x + 1) == saved_bytes(F.geglu, x, x + 1) == 0

    def attend(*operands):
        return attention(*operands, None, 0.1, enable_gqa=True, document_lengths=[100, 200], window=50, soft_cap=3)

    result, log_sums, documents, seeds = 6 * 300 * 16, 6 * 300, 300, 6
    operands = drawn((1, 6, 300, 16), (1, 2, 300, 16), (1, 2, 300, 16))
    assert saved_bytes(attend, *operands) == 8 * (result + log_sums + documents + seeds)


def attention_cases():
    for causal, lengths, window, cap in itertools.product(
        (False, True), (None, [1, 70, 2, 137]), (None, 1, 21, 100), (None, 1.5)
    ):
        options = {"is_causal": causal, "document_lengths": lengths, "window": window, "soft_cap": cap}
        yield 210, options
        for queries in (1, 3, 150) if causal and not cap else (2, 145):
            yield queries, options | {"queries_are_last": True}
    for queries, last in itertools.product((37, 300), (False, True)):
        yield queries, {"window": 30, "queries_are_last": last}
    yield 210, {"window": 2**63 - 1}


def grouped_operands(queries, dtype="float64"):
    return drawn((2, 6, queries, 12), (2, 2, 210, 12), (2, 2, 210, 19), dtype=dtype)


@both_dtypes
@pytest.mark.parametrize("masked", [False, True])
def test_the_options_of_attention_work_together(dtype, masked):
    for queries, options in attention_cases():
        masks = [each.detach() for each in drawn((6, queries, 210), dtype=dtype)] if masked else []
        assert_agree(
            lambda *operands, options=options: attention(*operands, enable_gqa=True, **options),
            lambda *operands, options=options: attended(*operands, enable_gqa=True, **options),
            grouped_operands(queries, dtype) + masks,
        )


def test_scores_too_large_for_their_log_sums_keep_to_their_documents_and_windows():
    options = {"enable_gqa": True, "document_lengths": [73, 137], "window": 90, "scale": 100}
    operands = grouped_operands(210)
    actual = with_gradients(pullback, lambda *operands: attention(*operands, **options), operands)
    expected = with_gradients(torch, lambda *operands: attended(*operands, **options), list(map(in_torch, operands)))
    torch.testing.assert_close(list(map(in_torch, actual)), expected)


@pytest.mark.parametrize(
    "shapes",
    [
        [(4, 9, 3), (2, 9, 3), (2, 9, 3)],
        [(2, 3, 4, 9, 3), (3, 2, 9, 3), (2, 1, 2, 9, 3)],
        [(1, 4, 9, 3), (3, 2, 9, 3), (3, 1, 9, 3)],
    ],
)
def test_grouped_heads_broadcast_over_the_other_axes(shapes):
    assert_agree(
        lambda *operands: attention(*operands, enable_gqa=True),
        lambda *operands: attended(*operands, enable_gqa=True),
        drawn(*shapes),
    )


def dropped(*operands, probability=0.3, **options):
    pullback.manual_seed(5)
    return attention(*operands, None, probability, enable_gqa=True, **options)


def dropout_factors(queries):
    """With equal scores and the identity as values, attention returns its weights."""
    query, key, _ = grouped_operands(queries)
    return in_torch(dropped(query * 0, key, pullback.eye(210, dtype=key.dtype).expand(2, 2, -1, -1)).detach() * 210)


def test_dropout_keeps_its_share_of_the_weights_independently():
    factors = dropout_factors(210)
    kept = (factors > 0).double()
    torch.testing.assert_close(factors, kept / 0.7)
    assert kept.mean() == pytest.approx(0.7, abs=0.003)
    for axis, step in itertools.product(range(4), (1, 3, 5)):
        assert (kept * kept.roll(step, axis)).mean() == pytest.approx(0.49, abs=0.005)
    operands = grouped_operands(5)
    assert not dropped(*operands, probability=1).any()
    assert not pullback.equal(dropped(*operands), attention(*operands, None, 0.3, enable_gqa=True))


@both_dtypes
def test_dropout_has_one_mask_for_both_passes_and_any_options(dtype):
    for queries, options in itertools.islice(attention_cases(), 0, None, 5):
        factors = dropout_factors(queries)
        assert_agree(
            lambda *operands, options=options: dropped(*operands, **options),
            lambda *operands, options=options, factors=factors: attended(
                *operands, enable_gqa=True, factors=factors, **options
            ),
            grouped_operands(queries, dtype),
        )


EVERY_OPTION = {"document_lengths": [73, 137], "window": 90, "soft_cap": 2.0}


def test_second_derivatives_use_the_same_dropout_mask():
    def curvature(lib, function, operands):
        grads = lib.autograd.grad(function(*operands).square().sum(), operands, create_graph=True)
        return lib.autograd.grad(sum(grad.square().sum() for grad in grads), operands)

    operands, factors = grouped_operands(210), dropout_factors(210)
    actual = curvature(pullback, lambda *operands: dropped(*operands, **EVERY_OPTION), operands)
    expected = curvature(
        torch,
        lambda *operands: attended(*operands, enable_gqa=True, factors=factors, **EVERY_OPTION),
        list(map(in_torch, operands)),
    )
    torch.testing.assert_close(list(map(in_torch, actual)), list(expected))


def test_attention_gives_the_same_bits_on_any_number_of_threads():
    def outcome(threads):
        pullback.set_num_threads(threads)
        results = with_gradients(
            pullback, lambda *each: dropped(*each, **EVERY_OPTION), grouped_operands(210, "float32")
        )
        return [each.detach().numpy().tobytes() for each in results]

    before = pullback.get_num_threads()
    try:
        assert outcome(1) == outcome(2) == outcome(5)
    finally:
        pullback.set_num_threads(before)


class Attend(pullback.nn.Module):
    def forward(self, query, key, value):
        return attention(query, key, value, None, 0.3, enable_gqa=True, **EVERY_OPTION)


def saved_and_loaded(operands, path):
    pullback.export.save(pullback.export.export(Attend(), tuple(operands)), path)
    return pullback.export.load(path).module()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda operands, path: pullback.compile(Attend()),
        lambda operands, path: pullback.compile(saved_and_loaded(operands, path)),
        lambda operands, path: lambda *operands: checkpoint(Attend(), *operands, use_reentrant=False),
    ],
    ids=["compile", "export", "checkpoint"],
)
def test_documents_and_dropout_survive(wrap, tmp_path):
    operands = grouped_operands(210)
    wrapped = wrap(operands, tmp_path / "file")
    for seed in range(2):
        outcomes = []
        for function in (Attend(), wrapped):
            pullback.manual_seed(seed)
            outcomes.append([each.tolist() for each in with_gradients(pullback, function, operands)])
        assert outcomes[0] == outcomes[1]


def test_an_exported_window_with_dropout_serves_every_length():
    class Cached(pullback.nn.Module):
        def forward(self, query, key, value):
            return attention(query, key, value, None, 0.3, enable_gqa=True, window=9, queries_are_last=True)

    sizes = {"query": {2: pullback.export.Dim("queries")}, "key": None, "value": None}
    exported = pullback.export.export(Cached(), tuple(grouped_operands(20)), dynamic_shapes=sizes).module()
    for queries in (1, 70):
        outcomes = []
        for module in (Cached(), exported):
            pullback.manual_seed(0)
            outcomes.append(module(*grouped_operands(queries)).tolist())
        assert outcomes[0] == outcomes[1]


def test_vmap_draws_the_same_or_different_dropout_masks():
    operands = [each.detach() for each in grouped_operands(210)]
    twice = [each.expand(2, *each.shape) for each in operands]
    pullback.manual_seed(1)
    alone = Attend()(*operands)
    pullback.manual_seed(1)
    assert pullback.allclose(pullback.vmap(Attend(), randomness="same")(*twice), alone)
    assert not pullback.allclose(*pullback.vmap(Attend(), randomness="different")(*twice))


def test_other_documents_need_no_new_code():
    @pullback.compile
    def attend(query, key, value, lengths):
        return attention(query.sin() * 2, key, value, enable_gqa=True, document_lengths=lengths).cos() * 2

    operands = grouped_operands(210)
    attend(*operands, [73, 137]).sum().backward()
    with pullback.compiler.set_stance("fail_on_recompile"):
        for lengths in ([210], [1, 2, 207]):
            result = attend(*operands, lengths)
            result.sum().backward()
            query, key, value = map(in_torch, operands)
            mask = visible_keys(210, 210, document_lengths=lengths).double().log()
            expected = attended(query.sin() * 2, key, value, mask, enable_gqa=True).cos() * 2
            torch.testing.assert_close(in_torch(result), expected)


def test_grouped_heads_count_as_many_operations_as_repeated_ones():
    with FlopCounterMode(display=False) as counter:
        attention(*grouped_operands(5), enable_gqa=True)
    assert counter.get_total_flops() == 2 * (2 * 6 * 5 * 210) * (12 + 19)


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        (210, {"document_lengths": [100, 100]}, r"lengths \[100, 100\] .* add up to the 210 keys"),
        (210, {"document_lengths": [2**62, 1]}, "add up to the 210 keys"),
        (210, {"document_lengths": [-1, 211]}, "must not be negative"),
        (5, {"document_lengths": [210]}, "as many queries as keys"),
        (5, {"window": 0}, "at least 1 key"),
        (5, {"soft_cap": -1}, "soft_cap must be finite and positive"),
        (5, {"dropout_p": 1.5}, "between 0 and 1"),
    ],
)
def test_bad_options_of_attention_are_named(queries, options, message):
    with pytest.raises(ValueError, match=message):
        attention(*grouped_operands(queries), enable_gqa=True, **options)


def test_operands_that_do_not_fit_are_named():
    x, table = drawn((1, 3, 2, 4), (3, 3))
    with pytest.raises(RuntimeError, match=r"must both be \[3, pairs\] with at most 4 / 2"):
        F.rotary_embedding(x, table, table)
    with pytest.raises(RuntimeError, match="head_width"):
        F.rotary_embedding(x[0], table, table)
    with pytest.raises(RuntimeError, match="swiglu: gate and up must have the same shape"):
        F.swiglu(x, x[0])

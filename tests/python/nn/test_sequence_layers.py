"""Recurrent layers, packed sequences, attention and Transformers, against the oracle."""

import math

import pytest
from side_by_side import agrees, fails_alike, seeded, values

import pullback


def with_gradients(lib, module, results, *inputs):
    leaves = [leaf for leaf in lib.utils._pytree.tree_leaves(results) if leaf is not None and leaf.is_floating_point()]
    total = sum(leaf.sin().sum() for leaf in leaves)
    return repr(module), list(module.state_dict()), results, lib.autograd.grad(total, [*inputs, *module.parameters()])


RECURRENT = [
    ("RNN", {"nonlinearity": "relu"}),
    ("GRU", {"num_layers": 2, "bidirectional": True, "batch_first": True}),
    ("LSTM", {"bias": False}),
    ("LSTM", {"num_layers": 2, "bidirectional": True, "batch_first": True}),
    ("LSTM", {"num_layers": 2, "proj_size": 2}),
]


@pytest.mark.parametrize(("name", "settings"), RECURRENT)
@pytest.mark.parametrize("form", ["batch", "single", "packed"])
def test_recurrent_layers_continue_from_a_state(name, settings, form):
    def scenario(lib):
        layer, x = seeded(lib, getattr(lib.nn, name)(3, 5, **settings)), values(lib, 4, 4, 3).requires_grad_()
        packed = lib.nn.utils.rnn.pack_padded_sequence(x, [2, 4, 1, 3], enforce_sorted=False)
        given = {"batch": x, "single": x[0], "packed": packed}[form]
        output, state = layer(given, layer(given)[1])
        if form == "packed":
            output = lib.nn.utils.rnn.pad_packed_sequence(output, True, -1.0, 5)
        return with_gradients(lib, layer, (output, state), x)

    agrees(scenario)


@pytest.mark.parametrize(("name", "settings"), [*RECURRENT, ("RNN", {"bidirectional": True}), ("GRU", {"bias": False})])
@pytest.mark.parametrize("packed", [False, True])
def test_recurrent_layers_have_second_derivatives(name, settings, packed):
    def scenario(lib):
        layer = seeded(lib, getattr(lib.nn, name)(3, 5, **settings)).double()
        x = values(lib, 4, 4, 3).double().requires_grad_()
        given = lib.nn.utils.rnn.pack_padded_sequence(x, [4, 3, 3, 1]) if packed else x
        output, state = layer(given, layer(given)[1])
        leaves = [output.data if packed else output, *lib.utils._pytree.tree_leaves(state)]
        first = lib.autograd.grad(sum(leaf.sin().sum() for leaf in leaves), [x, *layer.parameters()], create_graph=True)
        return with_gradients(lib, layer, first, x)

    agrees(scenario)


@pytest.mark.parametrize(("name", "settings"), [*RECURRENT, ("LSTM", {"proj_size": 37, "bidirectional": True})])
@pytest.mark.parametrize(("steps", "batch", "width"), [(1, 3, 70), (6, 50, 70), (4, 7, 210), (3, 0, 70)])
@pytest.mark.parametrize("frozen", [False, True])
def test_recurrent_layers_that_span_many_vectors(name, settings, steps, batch, width, frozen):
    def scenario(lib):
        layer = seeded(lib, getattr(lib.nn, name)(3, width, **settings)).double().requires_grad_(not frozen)
        for weight in layer.parameters():
            weight.data /= width**0.5
        x = values(lib, *((batch, steps) if layer.batch_first else (steps, batch)), 3).double().requires_grad_()
        results = layer(x)
        total = sum(leaf.sin().sum() for leaf in lib.utils._pytree.tree_leaves(results))
        return results, lib.autograd.grad(total, [x] if frozen else [x, *layer.parameters()])

    agrees(scenario)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("garbage", [math.inf, math.nan])
def test_what_is_not_finite_stays_in_its_own_sequence(name, garbage):
    def scenario(lib):
        layer, x = seeded(lib, getattr(lib.nn, name)(3, 5)).double(), values(lib, 5, 3, 3).double()
        x[2, 1, 0] = garbage
        output = layer(x.requires_grad_())[0]
        return [each.nan_to_num(7.0) for each in (output, *lib.autograd.grad(output.sum(), x))]

    agrees(scenario)


@pytest.mark.parametrize(("name", "settings"), RECURRENT)
def test_compiled_layers_take_packed_sequences(name, settings):
    layer, x = getattr(pullback.nn, name)(3, 5, **settings), pullback.randn(4, 3, 3, requires_grad=True)

    def run(x):
        output, state = layer(pullback.nn.utils.rnn.pack_padded_sequence(x, [4, 2, 1]))
        return output.data, state

    found, expected = (with_gradients(pullback, layer, each(x), x)[2:] for each in (pullback.compile(run), run))
    pullback.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", ["RNNCell", "GRUCell", "LSTMCell"])
@pytest.mark.parametrize("shape", [(2, 3), (3,)])
def test_cells(name, shape):
    def scenario(lib):
        cell, x = seeded(lib, getattr(lib.nn, name)(3, 4)), values(lib, *shape)
        return with_gradients(lib, cell, cell(x, cell(x)))

    agrees(scenario)


def test_an_lstm_gives_per_sample_gradients():
    layer, x = seeded(pullback, pullback.nn.LSTM(2, 3)), values(pullback, 3, 4, 2)
    gradient = pullback.func.grad(lambda sequence: layer(sequence)[0].sum())
    assert pullback.vmap(gradient)(x).allclose(pullback.stack([gradient(sequence) for sequence in x]))


def test_padding_and_packing_sequences():
    def scenario(lib):
        rnn, sequences = lib.nn.utils.rnn, [values(lib, length, 2) for length in (2, 3, 1)]
        packed = rnn.pack_sequence(sequences, enforce_sorted=False)
        return (
            rnn.pad_sequence(sequences),
            rnn.pad_sequence(sequences, True, 7.0, "left"),
            packed,
            rnn.unpack_sequence(packed),
        )

    agrees(scenario)


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("settings", [{}, {"kdim": 3, "vdim": 3, "add_bias_kv": True, "add_zero_attn": True}])
def test_multihead_attention_with_both_masks(need_weights, settings):
    def scenario(lib):
        layer = seeded(lib, lib.nn.MultiheadAttention(4, 2, batch_first=True, **settings))
        query, key = values(lib, 2, 3, 4), values(lib, 2, 5, layer.kdim, seed=1)
        padding, mask = lib.arange(5) >= lib.tensor([[5], [2]]), lib.ones(3, 5, dtype=lib.bool).triu(2)
        return with_gradients(lib, layer, layer(query, key, key, padding, need_weights, mask))

    agrees(scenario)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("settings", [{}, {"norm_first": True, "activation": "gelu", "bias": False}])
def test_transformer(settings):
    def scenario(lib):
        model = seeded(lib, lib.nn.Transformer(4, 2, 2, 1, 6, 0.0, **settings))
        causal = model.generate_square_subsequent_mask(3, dtype=lib.float64)
        padding = lib.arange(5) >= lib.tensor([[5], [2]])
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding, "tgt_is_causal": True}
        return with_gradients(lib, model, model(values(lib, 5, 2, 4), values(lib, 3, 2, 4), tgt_mask=causal, **masks))

    agrees(scenario)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib: lib.nn.LSTM(3, 4)(lib.ones(2, 1, 5)), "Expected 3, got 5"),
        (lambda lib: lib.nn.LSTM(3, 4)(lib.ones(0, 1, 3)), "at least one step"),
        (lambda lib: lib.nn.GRU(3, 4)(lib.ones(2, 1, 3), lib.ones(1, 2, 4)), "hidden size"),
        (lambda lib: lib.nn.GRU(3, 4, proj_size=2), "proj_size"),
        (lambda lib: lib.nn.utils.rnn.pack_padded_sequence(lib.ones(3, 2), [1, 2]), "sorted"),
        (lambda lib: lib.nn.MultiheadAttention(4, 2)(*[lib.ones(3, 4)] * 3, attn_mask=lib.ones(2, 2)), "attn_mask"),
    ],
)
def test_bad_input_is_refused(scenario, message):
    fails_alike(scenario, message)

"""Convolutions, batch normalization and pooling."""

from ..rows import INTEGERS, S, positive, row, strided, t

NO_INTEGERS = {"without": [*INTEGERS[1:], "bool"], "because": "PyTorch overflows on narrow integers"}


def small(*shape, make=t):
    """Keeps sums of many products near 1, which the tolerances assume."""
    return make(*shape, low=-0.7, high=0.7)


def channels_last(name):
    def call(lib, x, *args, **options):
        return getattr(lib.nn.functional, name)(x.movedim(-1, 1), *args, **options)

    return call


def with_running_statistics(lib, x, *parameters, training):
    """PyTorch does not differentiate them."""
    mean, variance = (lib.tensor(values).to(x) for values in ([0.5, -1.0], [2.0, 0.5]))
    return lib.nn.functional.batch_norm(x, mean, variance, *parameters, training=training)


ROWS = [
    row(
        "conv1d",
        *(S(small(2, 2, 5), small(3, 2, 2), small(3)), S(small(2, 7), small(2, 1, 2), None, 2, 1, 2, 2)),
        *(S(small(1, 2, 4), small(1, 2, 2), padding="same"), S(small(0, 2, 3), small(1, 2, 2), small(1))),
        S(small(1, 1, 2), small(1, 1, 2), stride=3, padding=3),
        **NO_INTEGERS,
    ),
    row(
        "conv2d",
        S(small(2, 2, 3, 4, make=strided), small(2, 2, 2, 3, make=strided), small(2), padding="valid"),
        S(small(1, 4, 4, 3), small(2, 2, 2, 1), stride=(2, 1), padding=(1, 0), groups=2),
        S(small(1, 3, 3), small(2, 1, 2, 2), padding="same", dilation=(2, 1)),
        **NO_INTEGERS,
    ),
    row(
        "conv2d",
        S(small(2, 3, 3, 4), small(4, 2, 2, 2), small(4), 2, 1, groups=2),
        call=channels_last("conv2d"),
        **NO_INTEGERS,
    ),
    row("conv3d", S(small(1, 2, 3, 2, 3), small(2, 2, 2, 1, 2), small(2), (1, 2, 1), (0, 0, 1)), **NO_INTEGERS),
    row(
        "conv_transpose1d",
        *(S(small(2, 2, 3), small(2, 3, 2), small(3)), S(small(2, 3), small(2, 1, 3), None, 2, 1, 1, 2)),
        S(small(1, 1, 3), small(1, 2, 2), output_padding=2, dilation=3),
        **NO_INTEGERS,
    ),
    row("conv_transpose2d", S(small(1, 2, 2, 3), small(2, 2, 2, 2), small(2), (2, 1), (0, 1), (1, 0)), **NO_INTEGERS),
    row("conv_transpose3d", S(small(1, 2, 2, 1, 2), small(2, 1, 2, 2, 1), stride=2), **NO_INTEGERS),
    row(
        "batch_norm",
        *(S(t(4, 2), None, None, training=True), S(t(2, 2, 3), None, None, t(2), t(2), True, eps=0.1)),
        *(S(strided(2, 2, 2, 2), None, None, positive(2), training=True), S(t(1, 2, 4), None, None, None, t(2), True)),
    ),
    row("batch_norm", S(t(2, 2, 2, 3), None, None, t(3), t(3), True), call=channels_last("batch_norm")),
    row(
        "batch_norm",
        *(S(t(3, 2, 2), training=False), S(t(1, 2), t(2), t(2), training=False)),
        call=with_running_statistics,
    ),
    row(
        "max_pool1d max_pool1d_with_indices",
        *(S(t(2, 2, 5), 2), S(strided(2, 7), 3, 2, 1, 2), S(t(1, 1, 5), 2, ceil_mode=True), S(t(0, 2, 4), 2)),
    ),
    row(
        "max_pool2d max_pool2d_with_indices",
        *(S(t(1, 2, 4, 5), 2), S(strided(2, 4, 4), (3, 2), (1, 2), 1), S(t(1, 1, 5, 4), 2, 2, 1, (1, 2), True)),
    ),
    row("max_pool2d", S(t(1, 3, 2, 9), 2, 1, return_indices=True), call=channels_last("max_pool2d")),
    row(
        "avg_pool1d", S(t(2, 2, 5), 2), S(strided(2, 6), 3, 2, 1, True), S(t(1, 6), 3, 2, 1, True, False), **NO_INTEGERS
    ),
    row(
        "avg_pool2d",
        *(S(t(1, 2, 4, 5), 2), S(strided(2, 4, 3), (3, 2), (2, 1), 1, True), S(t(0, 1, 2, 2), 2)),
        *(S(t(1, 3, 3), 2, 1, 1, count_include_pad=False), S(t(1, 3, 3), 2, divisor_override=3)),
        **NO_INTEGERS,
    ),
    row("avg_pool2d", S(t(1, 3, 2, 9), 2, 1), call=channels_last("avg_pool2d"), **NO_INTEGERS),
    row("adaptive_avg_pool1d", S(t(2, 2, 5), 3), S(strided(2, 3), 1), S(t(1, 2), 5), **NO_INTEGERS),
    row(
        "adaptive_avg_pool2d",
        *(S(t(1, 2, 5, 3), (3, 2)), S(strided(2, 2, 3, 2), 1), S(t(2, 3, 3), (None, 2))),
        **NO_INTEGERS,
    ),
]

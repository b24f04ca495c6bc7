"""The `fft` module beside PyTorch's. The sample table checks its derivatives, `vmap`, `compile` and DTensor."""

import itertools
import math

import pytest
from side_by_side import agrees, fails_alike, values

import pullback

OF_ANY = ["fft", "ifft", "irfft", "hfft"]
OF_REALS = ["rfft", "ihfft"]
NORMS = [None, "backward", "ortho", "forward"]


def signals(lib, name, *shape):
    real = values(lib, *shape)
    return [real, lib.complex(real, values(lib, *shape, seed=1))] if name in OF_ANY else [real]


def resolved(results):
    return [each.resolve_conj() for each in results]


@pytest.mark.parametrize("name", OF_ANY + OF_REALS)
def test_one_axis_at_any_length_and_norm(name):
    def scenario(lib):
        options = itertools.product(signals(lib, name, 9, 20), [None, 1, 7, 64, 83, 142], [0, -1], NORMS)
        return resolved(getattr(lib.fft, name)(*each) for each in options)

    agrees(scenario)


@pytest.mark.parametrize("name", OF_ANY + OF_REALS)
def test_several_axes(name):
    def scenario(lib):
        planes, spaces = getattr(lib.fft, name + "2"), getattr(lib.fft, name + "n")
        for x in signals(lib, name, 4, 5, 6):
            yield from (planes(x), planes(x.mT, (3, 8)), planes(x, dim=(2, 0), norm="ortho"))
            yield from (spaces(x), spaces(x, (7, -1)), spaces(x, dim=1), spaces(x[:, ::2], (2, 3), (1, 0), "forward"))

    agrees(lambda lib: resolved(scenario(lib)))


@pytest.mark.parametrize("name", OF_ANY + OF_REALS)
@pytest.mark.parametrize("sizes", [(3, 6), (4, 5), (2, 71)])
def test_gradients_follow_pytorchs_convention(name, sizes):
    def scenario(lib):
        for x in signals(lib, name, 2, 3, 4):
            result = getattr(lib.fft, name + "2")(x.requires_grad_(), sizes)
            yield from lib.autograd.grad(((result + 1).abs().square() * values(lib, *result.shape)).sum(), x)

    agrees(lambda lib: resolved(scenario(lib)))


def test_the_bins_that_mirror_themselves_are_exactly_real():
    for n in (8, 71, 142, 4096):
        spectrum = pullback.fft.rfft(-pullback.rand(n))
        assert spectrum[0].angle().item() == pytest.approx(math.pi)
        assert n % 2 == 1 or spectrum[-1].imag.item() == 0


def test_an_empty_batch_and_a_padded_empty_signal():
    assert pullback.fft.rfft(pullback.empty(0, 6)).shape == (0, 4)
    assert pullback.fft.irfft2(pullback.empty(0, 3, 3, dtype=pullback.complex64)).shape == (0, 3, 4)
    agrees(lambda lib: lib.fft.fft(values(lib, 2, 0), 3))


def test_no_axes_leave_a_complex_copy():
    agrees(lambda lib: [lib.fft.fftn(values(lib, 2), dim=()), lib.fft.ifftn(values(lib, 1)[0])])


def test_out_is_resized_and_filled():
    def scenario(lib):
        spectrum, signal = lib.empty(0, dtype=lib.complex128), lib.empty(0, dtype=lib.float64)
        assert lib.fft.rfft(values(lib, 2, 6), out=spectrum) is spectrum
        return spectrum, lib.fft.irfft(spectrum, out=signal), signal

    agrees(scenario)


def test_autocast_transforms_halves_in_float32():
    def scenario(lib):
        x = lib.ones(8, dtype=lib.bfloat16)
        with lib.autocast("cpu"):
            return lib.fft.rfft(x), lib.stft(x, 4, window=x[:4], return_complex=True)

    agrees(scenario)


def test_frequencies_of_few_samples():
    agrees(lambda lib: [each(n, 0.25) for each in (lib.fft.fftfreq, lib.fft.rfftfreq) for n in (1, 2, 4, 8)])
    agrees(lambda lib: lib.fft.fftfreq(0))


def test_an_exported_filter_serves_every_length():
    class Filter(pullback.nn.Module):
        def forward(self, x):
            return pullback.fft.irfft(pullback.fft.rfft(x) * 2, x.shape[-1])

    shapes = ({0: pullback.export.Dim("batch"), 1: pullback.export.Dim("length")},)
    program = pullback.export.export(Filter(), (pullback.randn(3, 8),), dynamic_shapes=shapes).module()
    for x in (pullback.randn(2, 7), pullback.randn(5, 12)):
        pullback.testing.assert_close(program(x), 2 * x)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib, x: lib.fft.fft(x, 0), r"invalid number of data points \(0\)"),
        (lambda lib, x: lib.fft.fft(x, -1), r"invalid number of data points \(-1\)"),
        (lambda lib, x: lib.fft.irfft(x[:, :1]), r"invalid number of data points \(0\)"),
        (lambda lib, x: lib.fft.fft(x, norm="unit"), "got 'unit'"),
        (lambda lib, x: lib.fft.fft(x, dim=2), "out of range"),
        (lambda lib, x: lib.fft.fft(x[0, 0]), "no dimension"),
        (lambda lib, x: lib.fft.fft2(x[0]), "out of range"),
        (lambda lib, x: lib.fft.fftn(x, dim=(0, -2)), "fft"),
        (lambda lib, x: lib.fft.fftn(x, (1, 1, 1)), "3 sizes"),
        (lambda lib, x: lib.fft.fftn(x, (1, 1), (0,)), "2 sizes for 1 dims"),
        (lambda lib, x: lib.fft.rfftn(x, dim=()), "at least one"),
        (lambda lib, x: lib.fft.rfft(lib.complex(x, x)), "real input"),
        (lambda lib, x: lib.fft.fft(x.half()), "float16"),
        (lambda lib, x: lib.fft.fft(x, out=lib.empty(0)), "complex"),
        (lambda lib, x: lib.fft.fftfreq(-1), "negative"),
        (lambda lib, x: lib.fft.fftfreq(4, dtype=lib.int64), "int64"),
        (lambda lib, x: lib.fft.fftshift(x[0, 0]), "no dimension"),
    ],
)
def test_bad_arguments_are_refused(scenario, message):
    fails_alike(lambda lib: scenario(lib, values(lib, 3, 4)), message)

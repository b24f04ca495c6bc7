"""Fourier transforms. Complex operands and results are passed as pairs of reals, so that every check applies."""

from ..rows import INTEGERS, Named, S, function_named, row, strided, t

NO_INTEGERS = {"without": [*INTEGERS, "bool"], "because": "complex numbers are made of floats"}


def as_pairs(lib, result):
    return lib.view_as_real(result.resolve_conj()) if result.is_complex() else result


def of_reals(names, *samples):
    def calling(name):
        return lambda lib, *args, **kwargs: as_pairs(lib, function_named(lib, name)(*args, **kwargs))

    return [case for name in names.split() for case in row(name, *samples, call=calling(name))]


def of_pairs(names, *samples):
    """The last axis of the first argument holds real and imaginary parts."""

    def calling(name):
        def call(lib, pairs, *args, **kwargs):
            return as_pairs(lib, function_named(lib, name)(lib.complex(*pairs.unbind(-1)), *args, **kwargs))

        return call

    return [case for name in names.split() for case in row(name, *samples, call=calling(name), **NO_INTEGERS)]


SMALL = {"low": -1, "high": 1}

ROWS = [
    of_reals("fft_fft fft_ifft fft_rfft fft_ihfft", S(t(2, 4, **SMALL)), S(strided(3, 2, **SMALL), 5, 0, "ortho")),
    of_reals("fft_fft2 fft_rfft2 fft_ihfft2", S(t(2, 2, 3, **SMALL))),
    of_reals("fft_ifftn fft_rfftn fft_ihfftn", S(t(3, 2, 3, **SMALL), (2, 4), (2, 0), "forward")),
    of_pairs("fft_fft fft_irfft fft_hfft", S(t(2, 3, 2, **SMALL)), S(strided(2, 2, 2, **SMALL), 5, 0, "forward")),
    of_pairs("fft_ifft2 fft_irfft2 fft_hfft2", S(t(2, 3, 2, **SMALL), norm="ortho")),
    of_pairs("fft_fftn fft_irfftn fft_hfftn", S(t(2, 2, 2, 2, **SMALL), s=(-1, 3))),
    row("fft_fftshift fft_ifftshift", S(t(3, 4)), S(strided(2, 5), 1)),
    row("hann_window hamming_window blackman_window bartlett_window kaiser_window", S(0), S(1), S(6), S(5, False)),
    row("hamming_window", S(4, True, 0.6, 0.3, dtype=Named("float64"))),
    row("kaiser_window", S(7, False, 3.0, dtype=Named("float64"))),
    row("fft_fftfreq fft_rfftfreq", S(6), S(5, 0.3, dtype=Named("float64"))),
    of_reals(
        "stft",
        S(t(2, 6, **SMALL), 4, 2, window=t(4, **SMALL), return_complex=True),
        S(t(9, **SMALL), 5, 2, 3, center=False, normalized=True, onesided=False, return_complex=True),
    ),
    of_pairs("istft", S(t(3, 3, 2, **SMALL), 4, 2, window=t(4, low=0.5, high=1)), S(t(2, 3, 2, 2), 5, 2, length=4)),
]

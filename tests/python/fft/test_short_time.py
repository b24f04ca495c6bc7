"""`stft`, `istft` and the windows beside PyTorch's."""

import itertools

import pytest
from side_by_side import agrees, fails_alike, values

import pullback

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hop_length": 5, "pad_mode": "constant", "normalized": True},
        {"win_length": 7, "pad_mode": "circular", "onesided": False},
        {"win_length": 7, "center": False},
        {"win_length": 6, "hop_length": 1, "center": False, "align_to_window": True},
        {"win_length": 7, "hop_length": 1, "center": False, "align_to_window": True},
        {"return_complex": False, "pad_mode": "replicate"},
    ],
    ids=str,
)
def test_stft(options):
    def scenario(lib):
        # PyTorch reads past the signal if it cannot centre an aligned window exactly.
        lengths = [options["win_length"] + 6] if "align_to_window" in options else [12, 13]
        for shape, n_fft in itertools.product([(40,), (2, 33)], lengths):
            for window in (None, values(lib, options.get("win_length", n_fft), seed=1)):
                yield values(lib, *shape).stft(n_fft, window=window, **{"return_complex": True, **options})

    agrees(lambda lib: list(scenario(lib)))


def test_complex_signals_and_windows_go_there_and_back():
    def scenario(lib):
        real, signal = values(lib, 30), lib.complex(values(lib, 30), values(lib, 30, seed=1))
        for x, window in [(signal, real[:8]), (real, signal[:8] + 3)]:
            spectra = lib.stft(x, 8, window=window)
            yield from (spectra, lib.istft(spectra, 8, window=window, return_complex=True))

    agrees(lambda lib: list(scenario(lib)))


@pytest.mark.parametrize(
    "options",
    [{}, {"length": 9}, {"length": 25}, {"length": 90}, {"center": False}, {"win_length": 9, "normalized": True}],
    ids=str,
)
def test_istft(options):
    def scenario(lib):
        for shape, n_fft in [((7, 8), 12), ((2, 7, 8), 13), ((12, 8), 12)]:
            window = values(lib, options.get("win_length", n_fft)).abs() + 0.1
            spectra = lib.complex(values(lib, *shape), values(lib, *shape, seed=1))
            yield from (spectra.istft(n_fft, window=window, **options), spectra.istft(n_fft, **options))

    agrees(lambda lib: list(scenario(lib)))


def test_istft_undoes_stft():
    signal, window = pullback.randn(2, 4000), pullback.hann_window(400)
    spectra = pullback.stft(signal, 400, 160, window=window, return_complex=True)
    pullback.testing.assert_close(pullback.istft(spectra, 400, 160, window=window, length=4000), signal)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib, x, z: lib.stft(x, 8), "return_complex"),
        (lambda lib, x, z: lib.stft(x.long(), 8, return_complex=True), "int64"),
        (lambda lib, x, z: lib.stft(x[None, None], 8, return_complex=True), "1-D or 2-D"),
        (lambda lib, x, z: lib.stft(x, 8, 0, return_complex=True), "hop_length=0"),
        (lambda lib, x, z: lib.stft(x, 8, 2, 9, return_complex=True), "win_length=9"),
        (lambda lib, x, z: lib.stft(x, 8, window=x[:5], return_complex=True), r"\[5\]"),
        (lambda lib, x, z: lib.stft(x, 32, center=False, return_complex=True), "does not fit"),
        (lambda lib, x, z: lib.stft(x, 8, align_to_window=True, return_complex=True), "center=False"),
        (lambda lib, x, z: lib.stft(z[0], 4, onesided=True), "onesided"),
        (lambda lib, x, z: lib.istft(z.real, 8), "complex"),
        (lambda lib, x, z: lib.istft(z[:, :0], 8), "not empty"),
        (lambda lib, x, z: lib.istft(z[:, :1], 8), "no samples"),
        (lambda lib, x, z: lib.istft(z, 12), "7 bins"),
        (lambda lib, x, z: lib.istft(z, 8, 9), "exceeds"),
        (lambda lib, x, z: lib.istft(z, 8, return_complex=True), "onesided"),
        (lambda lib, x, z: lib.istft(z, 5, window=z[:, 0]), "complex window"),
        (lambda lib, x, z: lib.istft(z, 8, window=lib.hann_window(8), center=False), "cannot be recovered"),
    ],
)
def test_bad_arguments_are_refused(scenario, message):
    fails_alike(lambda lib: scenario(lib, values(lib, 20), lib.complex(*values(lib, 2, 5, 6))), message)


WINDOWS = [
    *((name, {}) for name in pullback.signal.windows.__all__ if name != "general_cosine"),
    ("exponential", {"tau": 2.5}),
    ("exponential", {"center": 3, "sym": False}),
    ("gaussian", {"std": 0.7}),
    ("general_cosine", {"a": [0.3, 0.1, 0.4]}),
    ("general_hamming", {"alpha": 0.7}),
    ("kaiser", {"beta": 3.0}),
]


@pytest.mark.parametrize(("name", "options"), WINDOWS, ids=str)
def test_windows(name, options):
    def scenario(lib):
        window, cases = getattr(lib.signal.windows, name), itertools.product([0, 1, 2, 7, 8], [True, False])
        return [window(length, **{"sym": sym, **options}, dtype=lib.float64) for length, sym in cases]

    agrees(scenario)
    fails_alike(lambda lib: getattr(lib.signal.windows, name)(-1, **options), "M=-1")
    fails_alike(lambda lib: getattr(lib.signal.windows, name)(3, **options, dtype=lib.float16), "float16")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("exponential", {"tau": 0}, "tau"),
        ("exponential", {"center": 1}, "sym=False"),
        ("gaussian", {"std": 0}, "std"),
        ("general_cosine", {"a": 1}, "list or tuple"),
        ("general_cosine", {"a": []}, "at least one"),
        ("kaiser", {"beta": -1}, "beta"),
    ],
)
def test_bad_windows_are_refused(name, options, message):
    fails_alike(lambda lib: getattr(lib.signal.windows, name)(5, **options), message)

"""Discrete Fourier transforms of any length, and their frequencies."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from . import _op_stubs as _ops
else:
    from ._C import ops as _ops

fft = _ops._fft_fft
fft2 = _ops._fft_fft2
fftfreq = _ops._fft_fftfreq
fftn = _ops._fft_fftn
fftshift = _ops._fft_fftshift
hfft = _ops._fft_hfft
hfft2 = _ops._fft_hfft2
hfftn = _ops._fft_hfftn
ifft = _ops._fft_ifft
ifft2 = _ops._fft_ifft2
ifftn = _ops._fft_ifftn
ifftshift = _ops._fft_ifftshift
ihfft = _ops._fft_ihfft
ihfft2 = _ops._fft_ihfft2
ihfftn = _ops._fft_ihfftn
irfft = _ops._fft_irfft
irfft2 = _ops._fft_irfft2
irfftn = _ops._fft_irfftn
rfft = _ops._fft_rfft
rfft2 = _ops._fft_rfft2
rfftfreq = _ops._fft_rfftfreq
rfftn = _ops._fft_rfftn

// Discrete Fourier transforms of any length, and their frequencies: PyTorch's module `fft`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::fft {

/// Which of a transform and its inverse is divided by the number of points. `ortho` divides both by its square root.
enum class Norm : uint8_t { backward, ortho, forward };

struct AxisOptions {
  std::optional<SymInt> n = {};  ///< The signal's length. The input is cropped to fit it, or padded with zeros.
  int64_t axis = -1;
  Norm norm = Norm::backward;
};

/// Each function here takes integers as the default floating dtype, and refuses 16-bit floats.
Tensor fft(const Tensor& input, const AxisOptions& options = {});
Tensor ifft(const Tensor& input, const AxisOptions& options = {});
/// The first n / 2 + 1 bins of a real signal's spectrum. The others mirror them.
Tensor rfft(const Tensor& input, const AxisOptions& options = {});
/// The inverse of `rfft`. Unless `n` is given, the signal's length is taken to be even.
Tensor irfft(const Tensor& input, const AxisOptions& options = {});
/// The real spectrum of a Hermitian signal, of which `input` is the first half.
Tensor hfft(const Tensor& input, const AxisOptions& options = {});
Tensor ihfft(const Tensor& input, const AxisOptions& options = {});

struct AxesOptions {
  std::optional<ShapeRef> sizes = {};  ///< The signal's length along each axis, or -1 for that of the input.
  std::optional<IntList> axes = {};    ///< By default, as many of the last axes as there are sizes, or else all.
  Norm norm = Norm::backward;
};

/// The same over several axes. Only the last of them is halved.
Tensor fftn(const Tensor& input, const AxesOptions& options = {});
Tensor ifftn(const Tensor& input, const AxesOptions& options = {});
Tensor rfftn(const Tensor& input, const AxesOptions& options = {});
Tensor irfftn(const Tensor& input, const AxesOptions& options = {});
Tensor hfftn(const Tensor& input, const AxesOptions& options = {});
Tensor ihfftn(const Tensor& input, const AxesOptions& options = {});

/// The same, but the default is the last two axes.
Tensor fft2(const Tensor& input, const AxesOptions& options = {});
Tensor ifft2(const Tensor& input, const AxesOptions& options = {});
Tensor rfft2(const Tensor& input, const AxesOptions& options = {});
Tensor irfft2(const Tensor& input, const AxesOptions& options = {});
Tensor hfft2(const Tensor& input, const AxesOptions& options = {});
Tensor ihfft2(const Tensor& input, const AxesOptions& options = {});

/// The frequency of each bin of `fft` or `rfft`, for `n` samples that lie `spacing` apart.
Tensor fftfreq(SymInt n, double spacing = 1, TensorOptions options = {});
Tensor rfftfreq(SymInt n, double spacing = 1, TensorOptions options = {});

/// Moves the frequency 0 to the middle of the axes, which by default are all, or back to their start.
Tensor fftshift(const Tensor& input, std::optional<IntList> axes = {});
Tensor ifftshift(const Tensor& input, std::optional<IntList> axes = {});

}  // namespace pullback::fft

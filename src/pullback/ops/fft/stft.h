// The short-time Fourier transform, and its inverse.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

struct StftOptions {
  std::optional<int64_t> hop_length = {};  ///< By default, a quarter of a frame.
  std::optional<int64_t> win_length = {};  ///< By default, a frame. A shorter window lies in the middle of it.
  Tensor window = {};                      ///< By default, ones.
  bool center = true;                      ///< Whether frame t has its middle at t * hop_length, and not its start.
  bool normalized = false;                 ///< Whether the transform of each frame is orthonormal.
  std::optional<bool> onesided = {};       ///< Whether the mirrored bins are left out. By default, where they can be.
};

/// The spectra of the windowed frames of `n_fft` samples of a signal or of a batch of them, as [..., bins, frames].
/// `pad_mode` extends a signal to centre its frames. Without that, `align_to_window` makes window t, not frame t,
/// start at t * hop_length.
Tensor stft(const Tensor& input, int64_t n_fft, const StftOptions& options = {}, std::string_view pad_mode = "reflect",
            bool align_to_window = false);

/// The signal whose `stft` with these options is nearest to `input`, cropped or padded with zeros to `length`. It is an
/// error if no window covers one of its samples.
Tensor istft(const Tensor& input, int64_t n_fft, const StftOptions& options = {}, std::optional<SymInt> length = {},
             bool is_complex = false);

}  // namespace pullback

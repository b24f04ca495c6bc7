#include "pullback/ops/fft/stft.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/fft/fft.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/shape/as_strided.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/require.h"

namespace pullback {
namespace {

using namespace detail;

/// The checked options that both directions share.
struct Framing {
  int64_t hop;
  int64_t window_length;
  Tensor window;  ///< Padded to a frame. It is undefined if it would be all ones.
  fft::AxisOptions transform;

  Framing(std::string_view op, const Tensor& input, int64_t n_fft, const StftOptions& options)
      : hop(options.hop_length.value_or(n_fft / 4)),
        window_length(options.win_length.value_or(n_fft)),
        window(options.window),
        transform{.n = n_fft, .norm = options.normalized ? fft::Norm::ortho : fft::Norm::backward} {
    check(hop > 0 && window_length > 0 && window_length <= n_fft,
          "{}: expected hop_length > 0 and 0 < win_length <= n_fft, got hop_length={}, win_length={} and n_fft={}", op,
          hop, window_length, n_fft);
    if (window.defined()) {
      check(window.dim() == 1 && window.shape(0) == window_length,
            "{}: expected a 1-D window of win_length={} elements, got shape {}", op, window_length, window.shape());
    }
    if (window_length == n_fft) return;
    if (!window.defined()) window = ones({window_length}, {real_dtype(input.dtype()), input.device()});
    const int64_t before = (n_fft - window_length) / 2;
    window = constant_pad(window, {before, n_fft - window_length - before});
  }

  Tensor windowed(const Tensor& frames) const { return window.defined() ? frames * window : frames; }
};

/// Sums [..., frames, n_fft] into the signal from which those frames would be cut.
Tensor overlap_add(const Tensor& frames, int64_t hop) {
  const SymInt n_fft = frames.shape(-1), length = n_fft + hop * (frames.shape(-2) - 1);
  const Tensor places = unfold_axis(positions_for(frames, length), 0, n_fft, hop).flatten();
  return index_add(
      new_zeros(frames, leading_sizes_and(frames, frames.dim() - 2, {length})), -1, places, frames.flatten(-2));
}

bool has_complex_window(const StftOptions& options) { return options.window.defined() && options.window.is_complex(); }

Tensor stft_form(const Tensor& input, int64_t n_fft, std::optional<int64_t> hop_length,
                 std::optional<int64_t> win_length, const Tensor& window, bool center, std::string_view pad_mode,
                 bool normalized, std::optional<bool> onesided, std::optional<bool> return_complex,
                 std::optional<bool> align_to_window) {
  const StftOptions options{hop_length, win_length, window, center, normalized, onesided};
  check(return_complex || input.is_complex() || has_complex_window(options),
        "stft: a real input requires the return_complex parameter; pass return_complex=True");
  check(!center || !align_to_window, "stft: align_to_window may be set only with center=False");
  const Tensor spectra = stft(input, n_fft, options, pad_mode, align_to_window.value_or(false));
  return return_complex.value_or(true) ? spectra : view_as_real(spectra);
}

Tensor istft_form(const Tensor& input, int64_t n_fft, std::optional<int64_t> hop_length,
                  std::optional<int64_t> win_length, const Tensor& window, bool center, bool normalized,
                  std::optional<bool> onesided, std::optional<SymInt> length, bool return_complex) {
  return istft(input, n_fft, {hop_length, win_length, window, center, normalized, onesided}, length, return_complex);
}

const Op stft_composites[] = {
    composite<stft_form>(
        "stft",
        "Tensor input, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
        "bool center=True, str pad_mode='reflect', bool normalized=False, bool? onesided=None, "
        "bool? return_complex=None, bool? align_to_window=None"),
    composite<istft_form>(
        "istft",
        "Tensor input, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
        "bool center=True, bool normalized=False, bool? onesided=None, int? length=None, "
        "bool return_complex=False"),
};

}  // namespace

Tensor stft(const Tensor& input, int64_t n_fft, const StftOptions& options, std::string_view pad_mode,
            bool align_to_window) {
  check(input.is_inexact() && (input.dim() == 1 || input.dim() == 2),
        "stft: expected a 1-D or 2-D tensor of floating or complex values, got {} of shape {}", input.dtype(),
        input.shape());
  Tensor signal = is_autocasting() ? input.to(compute_dtype(input.dtype())) : input;
  const Framing framing("stft", signal, n_fft, options);
  const bool is_real = !input.is_complex() && !has_complex_window(options);
  const bool onesided = options.onesided.value_or(is_real);
  check(is_real || !onesided, "stft: the result cannot be onesided if the input or the window is complex");
  if (options.center) signal = pad(signal.unsqueeze(0), {n_fft / 2, n_fft / 2}, pad_mode).squeeze(0);
  check(signal.shape(-1) >= n_fft, "stft: a frame of n_fft={} samples does not fit a signal of {}", n_fft,
        signal.shape(-1));
  if (align_to_window && !options.center) {
    const int64_t spare = n_fft - framing.window_length;
    signal = constant_pad(signal, {spare / 2, spare - spare / 2});
  }
  const Tensor frames = framing.windowed(unfold_axis(signal, -1, n_fft, framing.hop));
  return (onesided ? fft::rfft(frames, framing.transform) : fft::fft(frames, framing.transform)).transpose(-1, -2);
}

Tensor istft(const Tensor& input, int64_t n_fft, const StftOptions& options, std::optional<SymInt> length,
             bool is_complex) {
  check(input.is_complex() && (input.dim() == 2 || input.dim() == 3) && input.sym_numel() > 0,
        "istft: expected a complex 2-D or 3-D tensor that is not empty, as stft returns, got {} of shape {}",
        input.dtype(), input.shape());
  const Framing framing("istft", input, n_fft, options);
  check(framing.hop <= framing.window_length, "istft: hop_length={} exceeds win_length={}", framing.hop,
        framing.window_length);
  const bool onesided = options.onesided ? *options.onesided : input.shape(-2) != n_fft;
  const int64_t bins = onesided ? n_fft / 2 + 1 : n_fft;
  check(input.shape(-2) == bins, "istft: expected {} bins for n_fft={} and onesided={}, got shape {}", bins, n_fft,
        onesided, input.shape());
  check(!is_complex || !onesided, "istft: a onesided input cannot give a complex result");
  check(is_complex || !has_complex_window(options), "istft: a complex window requires return_complex=True");
  check(!length || *length > 0, "istft: length must be positive, got {}", length.value_or(0));

  const Tensor spectra = input.transpose(-1, -2);
  const Tensor frames = is_complex ? fft::ifft(spectra, framing.transform) : fft::irfft(spectra, framing.transform);
  const Tensor weights = framing.window.defined() ? framing.window * framing.window
                                                  : ones({n_fft}, {real_dtype(input.dtype()), input.device()});
  const auto summed = [&](const Tensor& terms) {
    const Tensor whole = overlap_add(terms, framing.hop);
    const int64_t margin = options.center ? n_fft / 2 : 0;
    return slice(whole, -1, margin, length ? margin + *length : whole.shape(-1) - margin);
  };
  const Tensor envelope = summed(weights.expand({input.shape(-1), n_fft}));
  check(envelope.shape(0) > 0, "istft: one centred frame leaves no samples; pass length");
  constexpr double kLeastEnvelope = 1e-11;
  require_all(logical_not(lt(abs(envelope.detach()), kLeastEnvelope)),
              "istft: the overlapping windows add up to zero at some samples, which therefore cannot be recovered");
  const Tensor signal = summed(framing.windowed(frames)) / envelope;
  return length ? constant_pad(signal, {0, *length - signal.shape(-1)}) : signal;
}

}  // namespace pullback

// A Fourier transform along one axis, which is what `fourier_transform` makes all others of.
#pragma once

#include "pullback/kernels/fft/fft.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

/// The numbers in one element of a transform's input, and in one of its output.
constexpr int64_t input_width(FourierKind kind) {
  return kind == FourierKind::real_to_half || kind == FourierKind::real_to_whole ? 1 : 2;
}
constexpr int64_t output_width(FourierKind kind) { return kind == FourierKind::half_to_real ? 1 : 2; }

/// All distances count numbers of type `T`, so contiguous complex elements are 2 apart. A complex transform may work
/// in place.
template <class T>
struct FourierLines {
  FourierKind kind;  ///< Not `real_to_whole`.
  int64_t length;
  LoopNest batch;  ///< It has points, and the strides of `in` and of `out`.
  const T* in;
  int64_t in_step;
  T* out;
  int64_t out_step;
  bool inverse;
  bool folded;
  double scale;

  bool has_contiguous_input() const { return in_step == input_width(kind); }
  bool has_contiguous_output() const { return out_step == output_width(kind); }
};

template <class T>
void transform_lines(const FourierLines<T>& lines);

/// The kernels compute only forward transforms. These factors, which they apply as they copy, make all others of them.
template <class T>
struct FourierFactors {
  T in_imag = 1;  ///< -1 conjugates the input.
  T ends = 1;     ///< For the bins of a half spectrum that are their own mirror images.
  T out_real;
  T out_imag;

  explicit FourierFactors(const FourierLines<T>& lines) {
    const bool is_even = lines.length % 2 == 0;
    double scale = lines.scale;
    bool conjugates_output = lines.inverse;
    if (lines.inverse && lines.kind != FourierKind::real_to_half) in_imag = -1;
    if (lines.kind == FourierKind::real_to_half) {
      // `untangle` doubles its results.
      scale *= (lines.folded ? 2 : 1) * (is_even ? 0.5 : 1);
      ends = lines.folded ? 0.5 : 1;
    } else if (lines.kind == FourierKind::half_to_real) {
      // A signal of odd length is the real part of the transform of its folded half spectrum.
      scale *= (lines.folded ? 0.5 : 1) * (is_even ? 1 : 2);
      ends = (lines.folded ? 2 : 1) * (is_even ? 1 : 0.5);
      conjugates_output = true;
    }
    out_real = static_cast<T>(scale);
    out_imag = conjugates_output ? -out_real : out_real;
  }
};

}  // namespace pullback::kernels

// Discrete Fourier transforms of any length, in O(n log n) steps. `T` is float or double.
//
// One routine does the arithmetic (`butterflies-inl.h`). It transforms as many lines at once as a vector has lanes,
// with the real and imaginary parts in separate vectors, so no radix needs a shuffle. A batch of lines is copied into
// that form and back (`across_lines-inl.h`). A long or lone line is first folded into a matrix, whose columns and rows
// are two such batches (`within_line-inl.h`). `plan.h` has the tables, and says how real signals and lengths with large
// prime factors are reduced to complex transforms with small ones.
#pragma once

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// The spectrum of a real signal mirrors itself, so its first n / 2 + 1 bins along the last transformed axis are
/// enough. They are its *half spectrum*.
enum class FourierKind : uint8_t {
  complex,
  real_to_half,
  real_to_whole,  ///< The result is contiguous.
  half_to_real,   ///< The imaginary parts that a real signal cannot cause are ignored.
};

/// A complex element is its real and its imaginary part side by side, and counts as one in the strides.
template <class T>
struct FourierTransform {
  FourierKind kind;
  Extents shape;  ///< That of the signal, not of a half spectrum. No transformed axis is empty.
  Extents axes;   ///< At least one.
  const T* in;
  const int64_t* in_strides;
  T* out;  ///< It does not overlap the input.
  const int64_t* out_strides;
  bool inverse = false;  ///< Whether the exponent is positive.
  /// Whether each bin of the half spectrum that has a mirror image stands for both, and so holds twice its value. The
  /// adjoint of either half-spectrum transform is the other one, with this flag and `inverse` flipped.
  bool folded = false;
  double scale = 1;
};

/// The result has the same bits for any number of threads, and no line's values affect another line.
template <class T>
void fourier_transform(const FourierTransform<T>& transform);

}  // namespace pullback::kernels

// The tables of a Fourier transform of one length, and their cache.
//
// A real signal of even length is read as half as many complex numbers, whose spectrum is then untangled. One of odd
// length gets zeros for imaginary parts. Two real lines never share a complex one, since a NaN or a large value in one
// would spoil the other.
//
// A length with a large prime factor uses Bluestein's method. Since jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is
// a product with the chirp exp(-i pi j^2 / n), a convolution with its conjugate, and the same product again. The
// convolution is padded to a length with small factors, and takes two transforms.
#pragma once

#include <memory>
#include <vector>

#include "pullback/kernels/fft/fft.h"

namespace pullback::kernels {

/// Up to this, a butterfly's quadratic cost is below that of Bluestein's method.
inline constexpr int kLargestRadix = 67;

/// Complex numbers, as real and imaginary parts in turn.
template <class T>
using ComplexTable = std::vector<T>;

/// Joins `radix` neighbouring transforms of length `span` into one.
template <class T>
struct RadixPass {
  int radix;
  int64_t span;
  ComplexTable<T> twiddles;  ///< The root jk of `radix * span`, for k and then j from 1.
  ComplexTable<T> roots;     ///< Those of `radix`.
};

/// A transform in place, by decimation in time.
template <class T>
struct RadixPlan {
  int64_t length = 1;
  std::vector<RadixPass<T>> passes;
  std::vector<int64_t> places;  ///< Where each element of the input must be put. The result is in order.
};

/// The complex transform that serves a line.
struct FourierSizes {
  int64_t length;
  int64_t inputs;   ///< The later ones are 0.
  int64_t outputs;  ///< The later ones are not needed.
  int64_t padded;   ///< The length of Bluestein's convolution, or else `length`.

  /// `lanes` is as for `fourier_plan`.
  FourierSizes(FourierKind kind, int64_t line_length, int64_t lanes);
  bool convolves() const { return padded != length; }
};

template <class T>
struct FourierPlan : FourierSizes {
  /// A line is folded into a matrix of `padded` elements, whose columns are transformed and then its rows. A plan for
  /// work across lines has a single column.
  RadixPlan<T> columns;
  RadixPlan<T> rows;
  /// Between those steps, element (k, j) is multiplied by the root jk of `padded`. That is kept as two factors: one for
  /// each vector of columns and then each k, and one for each k and then each lane, with the real parts first.
  ComplexTable<T> vector_twiddles;
  std::vector<T> lane_twiddles;

  ComplexTable<T> chirp;
  ComplexTable<T> filter;            ///< The transform of the chirp's conjugate, over `padded`.
  ComplexTable<T> untangling_roots;  ///< The first quarter of the roots of a real line of even length.

  std::vector<int64_t> places_in_order;  ///< 0, 1, 2 and so on, for work across lines.
};

/// A plan for work within a line on vectors of `lanes` elements, or for work across lines if `lanes` is 0.
template <class T>
FourierPlan<T> make_fourier_plan(FourierKind kind, int64_t length, int64_t lanes);

/// The same from a cache, which any thread may use. It drops the plans that have been idle longest once it holds 64 of
/// them or 128 MiB for one type, but always keeps the latest.
template <class T>
std::shared_ptr<const FourierPlan<T>> fourier_plan(FourierKind kind, int64_t length, int64_t lanes);

}  // namespace pullback::kernels

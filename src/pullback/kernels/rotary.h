// Rotary position embeddings. `T` is float or double.
#pragma once

#include "pullback/kernels/loops/rows.h"

namespace pullback::kernels {

template <class T>
struct Rotations {
  const T* cosines;  ///< A contiguous [length, pairs] table, as is `sines`.
  const T* sines;
  int64_t pairs;
  bool inverse;  ///< Turns by the opposite angles.
};

/// Turns features i and i + pairs of each head by the i-th angle of its position, and copies the other features.
/// `shape` is [rows, length, heads, width], and `out` is contiguous.
template <class T>
void rotate_pairs(Extents shape, T* out, StridedRows<T> input, const Rotations<T>& rotations);

/// With (a, b) as the halves of a row, gives (a, b) cosines + (-b, a) sines, or else applies the transpose of that map.
/// `out` has rows with the strides `out_strides`.
template <class T>
void rotate_halves(Extents shape, T* out, const int64_t* out_strides, StridedRows<T> input, StridedRows<T> cosines,
                   StridedRows<T> sines, bool transposed);

}  // namespace pullback::kernels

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

}  // namespace pullback::kernels

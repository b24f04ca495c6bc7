// The vector loops of reductions. `T` is float, double, int64_t or uint64_t.
#pragma once

#include <cstdint>

#include "pullback/kernels/reduce/reduce.h"

namespace pullback::kernels {

template <class T>
struct Folds {
  /// Folds `depth` values into each of `width` contiguous totals.
  using Fold = void (*)(T* totals, int64_t width, int64_t depth, const void* values, int64_t stride);

  T identity;
  DType reads;  ///< The dtype of the values.
  Fold along;   ///< Value i of total j is at `values[j * stride + i]`.
  Fold across;  ///< Value i of total j is at `values[i * stride + j]`.
};

/// The folds read the `offered` dtype if they can, and otherwise `T`.
template <class T>
Folds<T> folds_for(Reduction reduction, DType offered = dtype_of<T>);

}  // namespace pullback::kernels

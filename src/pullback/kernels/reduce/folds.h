// The vector loops of reductions. `T` is float, double, int64_t or uint64_t.
#pragma once

#include <cstdint>

#include "pullback/kernels/reduce/reduce.h"

namespace pullback::kernels {

template <class T>
struct Folds {
  /// Folds `depth` values into each of `width` contiguous totals.
  using Fold = void (*)(T* totals, int64_t width, int64_t depth, const T* values, int64_t stride);

  T identity;
  Fold along;   ///< Value i of total j is at `values[j * stride + i]`.
  Fold across;  ///< Value i of total j is at `values[i * stride + j]`.
};

template <class T>
Folds<T> folds_for(Reduction reduction);

}  // namespace pullback::kernels

// Reductions over any axes of a strided operand.
#pragma once

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

enum class Reduction : uint8_t { sum, sum_of_squares, product, max, min };

/// Reduces `input` over the axes of `shape` along which `out` has stride 0, in `compute_dtype(out.dtype)`. Max and min
/// propagate NaN and need at least one element. Sums are pairwise, so their error grows with the logarithm of the
/// length, and no result depends on the number of threads.
void reduce(Reduction reduction, Extents shape, const Strided& out, const Strided& input);

}  // namespace pullback::kernels

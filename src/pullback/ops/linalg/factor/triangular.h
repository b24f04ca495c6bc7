// Solves triangular systems.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

/// Solves a x = b, or x a = b unless `left`. Only one triangle of `a` is read, and with `unitriangular` not its
/// diagonal. Batches broadcast. A singular `a` gives infinities or NaN.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true, bool unitriangular = false);

}  // namespace pullback::linalg

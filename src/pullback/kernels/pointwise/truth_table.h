// Pointwise formulas on bools, a byte for each, without widening them.
#pragma once

#include "pullback/kernels/pointwise/pointwise.h"

namespace pullback::kernels {

/// out = formula(a, b) for `count` contiguous bools. A formula of one operand ignores `b`. It is first run on every
/// combination of operands, so it must not be one that can fail.
void pointwise_on_bools(const PointwiseKernel& kernel, int64_t count, void* out, const void* a, const void* b);

}  // namespace pullback::kernels

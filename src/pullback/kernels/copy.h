// Copies between any two layouts and dtypes.
#pragma once

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// Floats become integers by truncation (narrow integers wrap), and anything but zero becomes true. A source whose
/// strides are all 0 fills, and as an exception its strides may be negative. The operands are the same memory exactly,
/// or do not overlap.
void copy(Extents shape, const Strided& out, const Strided& source);

}  // namespace pullback::kernels

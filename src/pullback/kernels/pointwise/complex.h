// The kernels of pointwise formulas for complex operands. The driver in pointwise.h runs them.
#pragma once

#include <cstddef>

namespace pullback::kernels {

struct PointwiseKernel;

/// The complex loops of the `index`th of `scalar::Formulas`, which are null if it has no complex form. A result that is
/// real or a truth value has an imaginary part of 0.
const PointwiseKernel& complex_kernel(size_t index);

const PointwiseKernel& conjugate_kernel();

}  // namespace pullback::kernels

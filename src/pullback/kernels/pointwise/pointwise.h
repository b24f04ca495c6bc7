// Runs a formula of `scalar` over strided operands of any dtype.
#pragma once

#include "pullback/kernels/strided.h"
#include "pullback/scalar/formulas.h"

namespace pullback::kernels {

/// The compiled loops of one formula. A formula is instantiated only for contiguous compute dtypes, which
/// keeps the build short; the driver brings other layouts and dtypes to those in blocks that stay in the L1 cache.
struct PointwiseKernel;

/// The kernel of the `index`th of `scalar::Formulas` for this CPU. The reference stays valid.
const PointwiseKernel& pointwise_kernel(size_t index);

template <class Formula>
const PointwiseKernel& pointwise_kernel() {
  return pointwise_kernel(scalar::index_of<Formula>);
}

/// out = formula(inputs...). Inputs are converted to `compute` (a `compute_dtype`), and the result to the dtype
/// of `out`. `out` may be one of the inputs exactly, and overlaps no other.
void pointwise(const PointwiseKernel& kernel, DType compute, Extents shape, const Strided& out,
               std::span<const Strided> inputs);

/// The same for `count` contiguous elements when every operand has the dtype `compute`. It costs a few nanoseconds.
void pointwise_contiguous(const PointwiseKernel& kernel, DType compute, int64_t count, void* out,
                          const void* const* inputs);

}  // namespace pullback::kernels

// Views given by raw strides, and the two ops with which autograd follows a write through any view.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback {

Tensor as_strided(const Tensor& input, ShapeRef shape, ShapeRef strides, std::optional<SymInt> offset = {});
/// PyTorch's `Tensor.unfold`: `axis` counts windows that start `step` apart, and a new last axis runs within each.
Tensor unfold_axis(const Tensor& input, int64_t axis, SymInt size, SymInt step);

namespace detail {

// Both ops treat `base` as if it were laid out with `base_strides`, whatever its real strides are, and address a
// strided view of that layout. So the view that was taken of a value can also be taken of its gradient, even if the
// gradient has other strides, is batched or is a subclass.

/// (base, base_strides, shape, strides, offset): a copy of the view.
extern const Op read_view_op;
/// (base, base_strides, shape, strides, offset, values): a copy of `base` with `values` in the view.
extern const Op write_view_op;

}  // namespace detail
}  // namespace pullback

// Views given by raw strides, and the two ops with which autograd follows a write through any view.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback {

Tensor as_strided(const Tensor& input, ShapeRef shape, ShapeRef strides, std::optional<SymInt> offset = {});
/// PyTorch's `Tensor.unfold`: `axis` counts windows that start `step` apart, and a new last axis runs within each.
Tensor unfold_axis(const Tensor& input, int64_t axis, SymInt size, SymInt step);

namespace detail {

// Both imagine `base` laid out with `base_strides`, whatever its own strides are, and name a view of that memory. A
// gradient can so be cut like the value that it belongs to, also when it is batched or a subclass.

/// (base, base_strides, shape, strides, offset): a copy of the view.
extern const Op read_view_op;
/// (base, base_strides, shape, strides, offset, values): a copy of `base` with `values` in the view.
extern const Op write_view_op;

}  // namespace detail
}  // namespace pullback

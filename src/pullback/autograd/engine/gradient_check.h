// The checks that every gradient passes against the metadata of its value.
#pragma once

#include "pullback/autograd/node.h"

namespace pullback::autograd::detail {

/// Checks the gradient that `node` made for its `input`th edge. A broadcast shape is summed down, the dtype is cast,
/// and a gradient without axes is moved to the right device. Sparse and dense may stand for each other. The device is
/// not checked if either side is a dispatching subclass, which may report another device than its contents have.
void conform_gradient(const Node& node, size_t input, Tensor& grad);

/// Checks the caller's `index`th starting gradient, whose shape must match exactly. Undefined stands for 1.
Tensor conform_seed(const ValueMeta& value, size_t index, const Tensor& seed);

/// Checks that a hook's replacement has the shape, dtype, layout and device of the original. Either may be undefined.
void check_replacement(const Node& node, const Tensor& original, const Tensor& replacement, const ValueMeta& value);

}  // namespace pullback::autograd::detail

// Sums of products over labelled axes.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// As in `einsum("...ij,jk->...ik", {a, b})`. The operands are contracted from left to right.
Tensor einsum(std::string_view equation, TensorList operands);
/// Sums the products over each pair of `a_axes` and `b_axes`. The other axes of `a` come first, then those of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, IntList a_axes, IntList b_axes);

}  // namespace pullback

// Sums of products over several axes: `einsum`, `tensordot`, `inner` and `bilinear`.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// aᵀ weight[k] b + bias[k] along the last axes, for a weight of shape [out, in of a, in of b].
Tensor bilinear(const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias = {});

/// As in `einsum("...ij,jk->...ik", {a, b})`. The operands are contracted from left to right.
Tensor einsum(std::string_view equation, TensorList operands);
/// Sums the products over each pair of `a_axes` and `b_axes`. The other axes of `a` come first, then those of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, IntList a_axes, IntList b_axes);

/// Sums the products along the last axis of both.
Tensor inner(const Tensor& a, const Tensor& b);

}  // namespace pullback

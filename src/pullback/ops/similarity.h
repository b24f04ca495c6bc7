// Distances and similarities between vectors.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Divides by the `order`-norm over `axes`, or by `eps` if that is larger.
Tensor normalize(const Tensor& input, double order = 2, IntList axes = {1}, double eps = 1e-12);
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t axis = 1, double eps = 1e-8);
/// The norm of `a - b + eps` along the last axis.
Tensor pairwise_distance(const Tensor& a, const Tensor& b, double order = 2, double eps = 1e-6, bool keepdim = false);
/// The distance of each row from each later one.
Tensor pdist(const Tensor& rows, double order = 2);
/// aᵀ weight[k] b + bias[k] along the last axes, for a weight of shape [out, in of a, in of b].
Tensor bilinear(const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias = {});

}  // namespace pullback

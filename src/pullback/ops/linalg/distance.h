// Distances and similarities between vectors: `dist`, `cdist`, `pdist` and `cosine_similarity`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t axis = 1, double eps = 1e-8);
/// The norm of `a - b + eps` along the last axis.
Tensor pairwise_distance(const Tensor& a, const Tensor& b, double order = 2, double eps = 1e-6, bool keepdim = false);
/// The distance of each row from each later one.
Tensor pdist(const Tensor& rows, double order = 2);

}  // namespace pullback

// Distances and similarities between vectors: `dist`, `cdist`, `pdist` and `cosine_similarity`.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t axis = 1, double eps = 1e-8);
/// The norm of `a - b + eps` along the last axis.
Tensor pairwise_distance(const Tensor& a, const Tensor& b, double order = 2, double eps = 1e-6, bool keepdim = false);
/// The distance of each row from each later one.
Tensor pdist(const Tensor& rows, double order = 2);

/// The norm of the difference.
Tensor dist(const Tensor& a, const Tensor& b, double p = 2);
/// The distance of each row of `a` from each row of `b`.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2,
             std::string_view mode = "use_mm_for_euclid_dist_if_necessary");

}  // namespace pullback

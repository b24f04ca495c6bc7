// Losses that ask for a margin between scores. `reduction` is "mean", "sum" or "none".
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

// In these four, each target is 1 or -1.
Tensor soft_margin_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean");
Tensor margin_ranking_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin = 0,
                           std::string_view reduction = "mean");
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, double margin = 1,
                            std::string_view reduction = "mean");
Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin = 0,
                             std::string_view reduction = "mean");

/// From the anchor's distances to the positive and the negative. If the distance `between` those two is defined, it
/// stands in for a larger `negative`.
Tensor triplet_loss_of_distances(const Tensor& positive, const Tensor& negative, const Tensor& between,
                                 double margin = 1, std::string_view reduction = "mean");
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative, double margin = 1,
                           double order = 2, double eps = 1e-6, bool swap = false, std::string_view reduction = "mean");

// In these three, `scores` is [classes] or [batch, classes].

/// `target` holds one class for each row. `power` is 1 or 2.
Tensor multi_margin_loss(const Tensor& scores, const Tensor& target, double power = 1, double margin = 1,
                         const Tensor& weight = {}, std::string_view reduction = "mean");
/// Each row of `target` lists classes, up to its first -1.
Tensor multilabel_margin_loss(const Tensor& scores, const Tensor& target, std::string_view reduction = "mean");
/// `target` holds 0 or 1 for each class.
Tensor multilabel_soft_margin_loss(const Tensor& scores, const Tensor& target, const Tensor& weight = {},
                                   std::string_view reduction = "mean");

}  // namespace pullback

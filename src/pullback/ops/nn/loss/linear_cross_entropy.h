// A language model's head, fused with its loss.
#pragma once

#include <string_view>

#include "pullback/ops/linalg/packed_linear.h"

namespace pullback {

struct HeadLossOptions {
  int64_t ignore_index = -100;
  std::string_view reduction = "mean";  ///< "mean" over the labelled rows, "sum", or "none" for each row's loss.
  double soft_cap = 0;                  ///< If positive, each logit becomes `soft_cap * tanh(logit / soft_cap)`.
};

/// `cross_entropy(linear(features, head), targets)` for features [..., width], a head [classes, width] and int64
/// targets
/// [...]. It computes the logits in blocks and only for labelled rows, and never holds them all. With a frozen head,
/// each logit is computed once for the loss and its gradient together.
Tensor linear_cross_entropy(const Tensor& features, const PackedWeight& head, const Tensor& targets,
                            const HeadLossOptions& options = {});

/// The same for a head that may train. Features or a head in float64 take the unfused path.
Tensor linear_cross_entropy(const Tensor& features, const Tensor& head, const Tensor& targets,
                            const HeadLossOptions& options = {});

class Op;

namespace detail {
/// For the compiler. Its last tensor is the head, which may be of halves.
const Op& head_loss_primitive();
}  // namespace detail

}  // namespace pullback

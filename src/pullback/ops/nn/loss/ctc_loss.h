// Connectionist temporal classification.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// The negative log-likelihood of each target, summed over its alignments with [time, batch, classes] or [time,
/// classes]. `targets` is [batch, longest], or all of them end to end. "mean" first divides by each target's length.
/// As in PyTorch, the gradient assumes that the input comes from a log-softmax.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, IntList input_lengths, IntList target_lengths,
                int64_t blank = 0, std::string_view reduction = "mean", bool zero_infinity = false);

}  // namespace pullback

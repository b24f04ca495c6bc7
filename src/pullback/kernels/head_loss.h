// The cross-entropy of a language model's head, in blocks of logits, on the rows that have a label.
#pragma once

#include <variant>

#include "pullback/kernels/packed/layout.h"
#include "pullback/kernels/strided.h"

namespace pullback::kernels {

struct HeadLoss {
  int64_t rows;
  int64_t width;
  int64_t classes;
  const float* features;  ///< Contiguous, [rows, width].
  /// [classes, width]
  std::variant<PackedMatrix, Matrix<const float>, Matrix<const BFloat16>, Matrix<const Float16>> head;
  const int64_t* targets;  ///< Each is a class or `ignored`.
  int64_t ignored;
  float soft_cap;  ///< If positive, each logit becomes `soft_cap * tanh(logit / soft_cap)`.
};

/// Writes each row's loss and log-sum-exp and, unless `slopes` is null, the gradient of that loss with respect to the
/// row's features. All three are 0 in ignored rows. Each logit is computed once. A log-sum-exp is a double, because a
/// float beside large logits would be too coarse for the probabilities to add up to 1.
void head_loss(const HeadLoss& problem, float* losses, double* log_sums, float* slopes);

/// Writes the contiguous gradient of the head, given that of each row's loss and what `head_loss` wrote.
void head_gradient(const HeadLoss& problem, const float* grad, const double* log_sums, float* head_grad);

}  // namespace pullback::kernels

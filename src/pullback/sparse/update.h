// Update rules for dense weights with sparse gradients. They touch only the entries that the gradient holds, in the
// weight and in its state, so a step costs the same however large the table is.
#pragma once

#include "pullback/ops/optim/adagrad.h"
#include "pullback/ops/optim/adam.h"

namespace pullback::sparse {

/// `pullback::adagrad_update` for a dense or sparse gradient. A sparse one rules out weight decay.
void adagrad_update(const Tensor& weight, const Tensor& grad, const Tensor& step, const Tensor& sum,
                    const AdagradOptions& options);

struct SparseAdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  bool maximize = false;
};

/// Takes step number `step`, counted from 1. Unlike dense Adam, it adds `eps` before correcting the moments' bias.
void adam_update(const Tensor& weight, const Tensor& grad, int64_t step, const Tensor& mean, const Tensor& square_mean,
                 const SparseAdamOptions& options);

}  // namespace pullback::sparse

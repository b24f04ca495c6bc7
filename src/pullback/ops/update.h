// Optimizers' update rules. They write in place, and autograd does not record them.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// The defaults are AdamW's, with its decay, whichever rule takes them.
struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool decoupled = true;  ///< AdamW's decay; if false, Adam's, which joins the gradient.
  bool maximize = false;
};

/// Borrowed lists with one entry for each weight, so make it within the call. The moments start as zeros like the
/// weights, and each step count as a zero-dimensional floating zero.
struct AdamState {
  TensorList steps;
  TensorList means;
  TensorList square_means;
  TensorList largest_square_means;  ///< Empty unless AMSGrad is wanted.
};

/// Advances each step count and updates each weight, in one pass over memory.
void adam_update(TensorList weights, TensorList grads, const AdamState& state, const AdamOptions& options);

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

/// Updates one weight and returns its velocity, which is undefined at the first step and without momentum.
Tensor sgd_update(const Tensor& weight, const Tensor& grad, const Tensor& velocity, const SgdOptions& options);

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double eps = 1e-10;
  double weight_decay = 0;
  bool maximize = false;
};

/// Advances `step`, a zero-dimensional count, and updates one weight and the sum of its squared gradients. The gradient
/// is dense: `sparse::adagrad_update` takes either kind.
void adagrad_update(const Tensor& weight, const Tensor& grad, const Tensor& step, const Tensor& sum,
                    const AdagradOptions& options);

/// The norm of all the tensors' elements together.
Tensor joint_norm(TensorList tensors, double order = 2);

/// Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had.
Tensor clip_by_norm_(TensorList grads, double max_norm, double order = 2);

}  // namespace pullback

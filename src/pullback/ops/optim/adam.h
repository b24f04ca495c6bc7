// The update rules of Adam, AdamW, Adamax, RAdam and NAdam. They write in place, and autograd does not record them.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// The defaults are AdamW's, including its weight decay, for every rule that takes these options.
struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool decoupled = true;  ///< True for AdamW's decay. False for Adam's, which is added to the gradient.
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

// The rules below update one weight. The tensors of their `state` start as zeros like the weight, except that a step
// count is one number.

/// `state` holds the step count, the mean, and the decayed maximum.
void adamax_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options);
/// `state` holds the step count, the mean and the mean square.
void radam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options);
/// `state` holds the step count, the product of the momenta so far (one number, at first 1), the mean and the mean
/// square.
void nadam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options,
                  double momentum_decay = 4e-3);

}  // namespace pullback

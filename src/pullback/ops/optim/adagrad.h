// The update rules of Adagrad, RMSprop and Adadelta. They write in place, and autograd does not record them.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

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

struct RmspropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

/// `state` holds the step count, the mean square, then the velocity if there is momentum, and last the mean if it is
/// centered. All start as zeros: the count is one number, and the others are shaped like the weight.
void rmsprop_update(const Tensor& weight, const Tensor& grad, TensorList state, const RmspropOptions& options);

struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
  bool maximize = false;
};

/// `state` holds the step count, the mean square of the gradients and that of the steps. All start as zeros.
void adadelta_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdadeltaOptions& options);

}  // namespace pullback

// Update rules that are composed of other ops. Each changes one weight and its state in place, unseen by autograd.
#pragma once

#include <array>

#include "pullback/ops/update.h"

namespace pullback {

// `state` lists the tensors that each comment names. They start as zeros like the weight, except that a step count is
// one number.

struct RmspropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

/// The step count, the mean square, then the velocity if there is momentum, and last the mean if it is centered.
void rmsprop_update(const Tensor& weight, const Tensor& grad, TensorList state, const RmspropOptions& options);

struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
  bool maximize = false;
};

/// The step count, and the mean squares of the gradients and of the steps.
void adadelta_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdadeltaOptions& options);

/// The step count, the mean, and the decayed maximum.
void adamax_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options);
/// The step count, the mean and the mean square.
void radam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options);
/// The step count, the product of the momenta so far (one number, at first 1), the mean and the mean square.
void nadam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options,
                  double momentum_decay = 4e-3);

struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> coefficients = {3.4445, -4.775, 2.0315};  ///< Of the Newton-Schulz polynomial.
  double eps = 1e-7;
  int64_t iterations = 5;
  bool match_adamw = false;  ///< Scales the step to AdamW's root mean square, rather than by the matrix's aspect.
};

/// The velocity. The weight is a matrix, and moves along a nearly orthogonal one.
void muon_update(const Tensor& weight, const Tensor& grad, TensorList state, const MuonOptions& options);

}  // namespace pullback

// The update rules of SGD and Muon. They write in place, and autograd does not record them.
#pragma once

#include <array>

#include "pullback/core/tensor.h"

namespace pullback {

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

struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> coefficients = {3.4445, -4.775, 2.0315};  ///< The Newton-Schulz polynomial.
  double eps = 1e-7;
  int64_t iterations = 5;
  bool match_adamw = false;  ///< Scales the step to AdamW's root mean square, rather than by the matrix's aspect.
};

/// `state` holds the velocity, which starts as zeros. The weight must be a matrix, and its update is approximately
/// orthogonalised.
void muon_update(const Tensor& weight, const Tensor& grad, TensorList state, const MuonOptions& options);

}  // namespace pullback

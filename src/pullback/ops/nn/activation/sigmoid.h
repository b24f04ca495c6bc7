// The sigmoid and the curves that are built on it or approximate it.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor sigmoid(const Tensor& input);
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);
Tensor logsigmoid(const Tensor& input);
Tensor softsign(const Tensor& input);
Tensor hardsigmoid(const Tensor& input);

}  // namespace pullback

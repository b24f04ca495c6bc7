// Activations that pull their input towards zero.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor tanhshrink(const Tensor& input);
Tensor hardshrink(const Tensor& input, double lambda = 0.5);
Tensor softshrink(const Tensor& input, double lambda = 0.5);

}  // namespace pullback

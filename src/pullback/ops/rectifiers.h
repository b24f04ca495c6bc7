// Activations that are composed of other ops. At a kink, each takes the slope that PyTorch does.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor elu(const Tensor& input, double alpha = 1);
Tensor celu(const Tensor& input, double alpha = 1);
Tensor selu(const Tensor& input);
Tensor mish(const Tensor& input);
Tensor logsigmoid(const Tensor& input);
Tensor softsign(const Tensor& input);
Tensor tanhshrink(const Tensor& input);

Tensor hardtanh(const Tensor& input, Scalar low = -1, Scalar high = 1);
Tensor relu6(const Tensor& input);
Tensor hardsigmoid(const Tensor& input);
Tensor hardswish(const Tensor& input);
Tensor hardshrink(const Tensor& input, double lambda = 0.5);
Tensor softshrink(const Tensor& input, double lambda = 0.5);
/// `value` wherever the input is at most `limit`.
Tensor threshold(const Tensor& input, Scalar limit, Scalar value);

/// `slopes` has one element, or one for each channel of [batch, channels, ...].
Tensor prelu(const Tensor& input, const Tensor& slopes);
/// In training each negative element gets a random slope between the bounds, and otherwise their mean.
Tensor rrelu(const Tensor& input, double lower = 1.0 / 8, double upper = 1.0 / 3, bool training = false);
/// The first half along `axis`, times the sigmoid of the second.
Tensor glu(const Tensor& input, int64_t axis = -1);

}  // namespace pullback

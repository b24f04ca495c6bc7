// ReLU and its relatives: leaky, capped and exponential ones. At a kink, each takes the slope that PyTorch takes.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor relu(const Tensor& input);
Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01);

Tensor elu(const Tensor& input, double alpha = 1);
Tensor celu(const Tensor& input, double alpha = 1);
Tensor selu(const Tensor& input);

Tensor hardtanh(const Tensor& input, Scalar low = -1, Scalar high = 1);
Tensor relu6(const Tensor& input);
/// `value` wherever the input is at most `limit`.
Tensor threshold(const Tensor& input, Scalar limit, Scalar value);

/// `slopes` has one element, or one for each channel of [batch, channels, ...].
Tensor prelu(const Tensor& input, const Tensor& slopes);
/// In training each negative element gets a random slope between the bounds, and otherwise their mean.
Tensor rrelu(const Tensor& input, double lower = 1.0 / 8, double upper = 1.0 / 3, bool training = false);

namespace detail {
/// `grad`, with zeros wherever `input` is at or beyond one of the limits.
Tensor gradient_between(const Tensor& grad, const Tensor& input, double low, double high);
}  // namespace detail

}  // namespace pullback

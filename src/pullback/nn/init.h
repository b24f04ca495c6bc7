// Initial values for parameters. Each function writes in place, unseen by autograd, and returns its target.
#pragma once

#include <cstdint>
#include <numbers>

#include "pullback/core/tensor.h"

namespace pullback::nn::init {

const Tensor& constant_(const Tensor& target, double value);
const Tensor& uniform_(const Tensor& target, double low = 0, double high = 1);
const Tensor& normal_(const Tensor& target, double mean = 0, double std = 1);

// For weights of shape [out, in, ...], where the further axes count towards both fans.

/// The variance is gain² over the mean of the two fans.
const Tensor& xavier_uniform_(const Tensor& weight, double gain = 1);
const Tensor& xavier_normal_(const Tensor& weight, double gain = 1);
/// The variance is gain² over the fan in. The default gain suits ReLU.
const Tensor& kaiming_uniform_(const Tensor& weight, double gain = std::numbers::sqrt2);
const Tensor& kaiming_normal_(const Tensor& weight, double gain = std::numbers::sqrt2);

// The formulas behind those four. Python's `nn.init` uses them too, and then draws with the user's generator.
namespace detail {

/// The number of inputs that each output of a weight reads, and the reverse. Each is at least 1, so that an empty
/// weight causes no division by zero.
struct Fans {
  int64_t in;
  int64_t out;
};

Fans fans_of(ShapeRef weight);
double xavier_deviation(Fans fans, double gain);
double kaiming_deviation(int64_t fan, double gain);
/// The bound b for which uniform draws from [-b, b] have this standard deviation.
double uniform_bound(double deviation);

}  // namespace detail

}  // namespace pullback::nn::init

// Activations as layers, under LibTorch's names, for use in a `Sequential`.
#pragma once

#include <string>

#include "pullback/nn/module.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/nn/activation/gelu_silu.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/nn/activation/shrink.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/nn/activation/softmax.h"
#include "pullback/ops/pointwise/transcendental.h"

namespace pullback::nn {

template <Tensor (*function)(const Tensor&)>
struct Activation {
  Tensor operator()(const Tensor& input) const { return function(input); }
};

using ReLU = Activation<relu>;
using ReLU6 = Activation<relu6>;
using SELU = Activation<selu>;
using SiLU = Activation<silu>;
using Mish = Activation<mish>;
using Tanh = Activation<tanh>;
using Sigmoid = Activation<sigmoid>;
using LogSigmoid = Activation<logsigmoid>;
using Softsign = Activation<softsign>;
using Tanhshrink = Activation<tanhshrink>;
using Hardsigmoid = Activation<hardsigmoid>;
using Hardswish = Activation<hardswish>;

struct LeakyReLU {
  double negative_slope = 0.01;
  Tensor operator()(const Tensor& input) const { return leaky_relu(input, negative_slope); }
};

struct ELU {
  double alpha = 1;
  Tensor operator()(const Tensor& input) const { return elu(input, alpha); }
};

struct CELU {
  double alpha = 1;
  Tensor operator()(const Tensor& input) const { return celu(input, alpha); }
};

struct GELU {
  std::string approximate = "none";
  Tensor operator()(const Tensor& input) const { return gelu(input, approximate); }
};

struct GLU {
  int64_t axis = -1;
  Tensor operator()(const Tensor& input) const { return glu(input, axis); }
};

struct Hardtanh {
  double low = -1;
  double high = 1;
  Tensor operator()(const Tensor& input) const { return hardtanh(input, low, high); }
};

struct Threshold {
  double limit;
  double value;
  Tensor operator()(const Tensor& input) const { return threshold(input, limit, value); }
};

struct Softplus {
  double beta = 1;
  double threshold = 20;
  Tensor operator()(const Tensor& input) const { return softplus(input, beta, threshold); }
};

struct Hardshrink {
  double lambda = 0.5;
  Tensor operator()(const Tensor& input) const { return hardshrink(input, lambda); }
};

struct Softshrink {
  double lambda = 0.5;
  Tensor operator()(const Tensor& input) const { return softshrink(input, lambda); }
};

struct Softmax {
  int64_t axis;
  Tensor operator()(const Tensor& input) const { return softmax(input, axis); }
};

struct LogSoftmax {
  int64_t axis;
  Tensor operator()(const Tensor& input) const { return log_softmax(input, axis); }
};

struct PReLU : Module {
  /// `slopes` is 1, or the number of channels.
  explicit PReLU(int64_t slopes = 1, double initial = 0.25, TensorOptions options = {})
      : weight(full({slopes}, initial, options).requires_grad_()) {}
  Tensor operator()(const Tensor& input) const { return prelu(input, weight); }
  Members members() const override { return {{"weight", weight}}; }

  Tensor weight;
};

/// Draws its slopes in training mode only.
struct RReLU : Module {
  explicit RReLU(double lower = 1.0 / 8, double upper = 1.0 / 3) : lower(lower), upper(upper) {}
  Tensor operator()(const Tensor& input) const { return rrelu(input, lower, upper, is_training()); }
  Members members() const override { return {}; }

  double lower;
  double upper;
};

namespace detail {

/// Calls an activation such as `gelu` through its address, which does not carry its default arguments.
template <class... Defaulted>
Tensor call_with_defaults(Tensor (*function)(const Tensor&, Defaulted...), const Tensor& input) {
  const auto is = [function]<class Known>(Known* known) {
    if constexpr (std::is_same_v<Known, Tensor(const Tensor&, Defaulted...)>) return known == function;
    return false;
  };
  if (is(gelu)) return gelu(input);
  if (is(leaky_relu)) return leaky_relu(input);
  if (is(elu)) return elu(input);
  if (is(celu)) return celu(input);
  if (is(glu)) return glu(input);
  if (is(hardtanh)) return hardtanh(input);
  if (is(softplus)) return softplus(input);
  if (is(hardshrink)) return hardshrink(input);
  if (is(softshrink)) return softshrink(input);
  fail<TypeError>(
      "Sequential: a function that needs more arguments must be a layer, such as nn::Softmax(1), or a lambda");
}

}  // namespace detail
}  // namespace pullback::nn

#include "pullback/nn/init.h"

#include <algorithm>
#include <cmath>

#include "pullback/core/thread_state.h"
#include "pullback/ops/random/rand.h"

namespace pullback::nn::init {
namespace {

struct Fans {
  double in;
  double out;
};

/// At least 1 each, so that an empty weight divides nothing by zero.
Fans fans_of(const Tensor& weight) {
  check<ValueError>(
      weight.dim() >= 2, "init: a weight needs two or more axes to have fans, but its shape is {}", weight.shape());
  const auto field = static_cast<double>(element_count(weight.shape().from(2)).value());
  return {std::max(1.0, weight.size(1) * field), std::max(1.0, weight.size(0) * field)};
}

double xavier_deviation(const Tensor& weight, double gain) {
  const Fans fans = fans_of(weight);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_deviation(const Tensor& weight, double gain) { return gain / std::sqrt(fans_of(weight).in); }

const Tensor& uniform_with_deviation(const Tensor& weight, double deviation) {
  return init::uniform_(weight, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

}  // namespace

const Tensor& constant_(const Tensor& target, double value) {
  const NoGrad no_grad;
  return target.fill_(value);
}

const Tensor& uniform_(const Tensor& target, double low, double high) {
  const NoGrad no_grad;
  return pullback::uniform_(target, low, high);
}

const Tensor& normal_(const Tensor& target, double mean, double std) {
  const NoGrad no_grad;
  return pullback::normal_(target, mean, std);
}

const Tensor& xavier_uniform_(const Tensor& weight, double gain) {
  return uniform_with_deviation(weight, xavier_deviation(weight, gain));
}

const Tensor& xavier_normal_(const Tensor& weight, double gain) {
  return init::normal_(weight, 0, xavier_deviation(weight, gain));
}

const Tensor& kaiming_uniform_(const Tensor& weight, double gain) {
  return uniform_with_deviation(weight, kaiming_deviation(weight, gain));
}

const Tensor& kaiming_normal_(const Tensor& weight, double gain) {
  return init::normal_(weight, 0, kaiming_deviation(weight, gain));
}

}  // namespace pullback::nn::init

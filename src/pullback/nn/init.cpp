#include "pullback/nn/init.h"

#include <algorithm>
#include <cmath>

#include "pullback/core/thread_state.h"
#include "pullback/ops/random/rand.h"

namespace pullback::nn::init {
namespace detail {

Fans fans_of(ShapeRef weight) {
  check<ValueError>(
      weight.size() >= 2, "init: a weight needs two or more axes to have fans, but its shape is {}", weight);
  const int64_t field = element_count(weight.from(2)).value();
  return {std::max<int64_t>(1, weight[1].value() * field), std::max<int64_t>(1, weight[0].value() * field)};
}

double xavier_deviation(Fans fans, double gain) { return gain * std::sqrt(2.0 / (fans.in + fans.out)); }

double kaiming_deviation(int64_t fan, double gain) { return gain / std::sqrt(fan); }

double uniform_bound(double deviation) { return std::numbers::sqrt3 * deviation; }

}  // namespace detail

using namespace detail;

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
  const double bound = uniform_bound(xavier_deviation(fans_of(weight.shape()), gain));
  return init::uniform_(weight, -bound, bound);
}

const Tensor& xavier_normal_(const Tensor& weight, double gain) {
  return init::normal_(weight, 0, xavier_deviation(fans_of(weight.shape()), gain));
}

const Tensor& kaiming_uniform_(const Tensor& weight, double gain) {
  const double bound = uniform_bound(kaiming_deviation(fans_of(weight.shape()).in, gain));
  return init::uniform_(weight, -bound, bound);
}

const Tensor& kaiming_normal_(const Tensor& weight, double gain) {
  return init::normal_(weight, 0, kaiming_deviation(fans_of(weight.shape()).in, gain));
}

}  // namespace pullback::nn::init

#include "pullback/nn/convolution.h"

#include <cmath>

#include "pullback/ops/creation/full.h"
#include "pullback/ops/nn/conv/convolution.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/random/rand.h"

namespace pullback::nn {

Conv2d::Conv2d(int64_t inputs, int64_t outputs, IntList kernel, const Conv2dOptions& options) : window(options.window) {
  const int64_t groups = window.groups;
  check<ValueError>(groups > 0 && inputs % groups == 0 && outputs % groups == 0,
                    "Conv2d: cannot split {} inputs and {} outputs into {} groups", inputs, outputs, groups);
  const Ints taps = pullback::detail::for_each_spatial_axis(kernel, 2, 1, "Conv2d", "kernel");
  const int64_t fan_in = inputs / groups * taps[0] * taps[1];
  const double bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
  weight =
      uniform_(empty({outputs, inputs / groups, taps[0], taps[1]}, options.tensors), -bound, bound).requires_grad_();
  if (options.bias) bias = uniform_(empty({outputs}, options.tensors), -bound, bound).requires_grad_();
}

Tensor Conv2d::operator()(const Tensor& input) const { return conv2d(input, weight, bias, window); }

}  // namespace pullback::nn

#include "pullback/nn/convolution.h"

#include <cmath>

#include "pullback/ops/creation/full.h"
#include "pullback/ops/nn/conv/convolution.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/random/rand.h"
#include "pullback/sym/shape_math.h"

namespace pullback::nn {

template <int axes>
Conv<axes>::Conv(int64_t inputs, int64_t outputs, IntList kernel, const ConvLayerOptions& options)
    : window(options.window) {
  const std::string name = fmt::format("Conv{}d", axes);
  const int64_t groups = window.groups;
  check<ValueError>(groups > 0 && inputs % groups == 0 && outputs % groups == 0,
                    "{}: cannot split {} inputs and {} outputs into {} groups", name, inputs, outputs, groups);
  Shape shape{outputs, inputs / groups};
  for (const int64_t taps : pullback::detail::for_each_spatial_axis(kernel, axes, 1, name, "kernel"))
    shape.push_back(taps);
  const int64_t fan_in = element_count(ShapeRef(shape).last(axes + 1)).value();
  const double bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
  weight = uniform_(empty(shape, options.tensors), -bound, bound).requires_grad_();
  if (options.bias) bias = uniform_(empty({outputs}, options.tensors), -bound, bound).requires_grad_();
}

template <int axes>
Tensor Conv<axes>::operator()(const Tensor& input) const {
  return std::array{conv1d, conv2d, conv3d}[axes - 1](input, weight, bias, window);
}

template struct Conv<1>;
template struct Conv<2>;
template struct Conv<3>;

}  // namespace pullback::nn

// Convolutional layers, with PyTorch's parameter names, shapes and initial distributions.
#pragma once

#include "pullback/nn/module.h"
#include "pullback/ops/nn/conv/convolution.h"

namespace pullback::nn {

struct Conv2dOptions {
  ConvOptions window;
  bool bias = true;
  TensorOptions tensors;
};

struct Conv2d : Module {
  /// `kernel` is the height and the width, or one size for both.
  Conv2d(int64_t inputs, int64_t outputs, IntList kernel, const Conv2dOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  Members members() const override { return {{"weight", weight}, {"bias", bias}}; }

  Tensor weight;  ///< [outputs, inputs / groups, height, width]
  Tensor bias;
  ConvOptions window;
};

}  // namespace pullback::nn

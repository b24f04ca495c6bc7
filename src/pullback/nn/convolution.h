// Convolutional layers, with PyTorch's parameter names, shapes and initial distributions.
#pragma once

#include "pullback/nn/module.h"
#include "pullback/ops/nn/conv/convolution.h"

namespace pullback::nn {

struct ConvLayerOptions {
  ConvOptions window;
  bool bias = true;
  TensorOptions tensors;
};

/// A convolution over 1, 2 or 3 spatial axes.
template <int axes>
struct Conv : Module {
  /// `kernel` has a size for each spatial axis, or one for all.
  Conv(int64_t inputs, int64_t outputs, IntList kernel, const ConvLayerOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  Members members() const override { return {{"weight", weight}, {"bias", bias}}; }

  Tensor weight;  ///< [outputs, inputs / groups, taps...]
  Tensor bias;
  ConvOptions window;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;
using Conv1dOptions = ConvLayerOptions;
using Conv2dOptions = ConvLayerOptions;
using Conv3dOptions = ConvLayerOptions;

}  // namespace pullback::nn

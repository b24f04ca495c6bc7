// Normalisation layers beside `LayerNorm`, with PyTorch's names for their state.
#pragma once

#include "pullback/nn/module.h"

namespace pullback::nn {

struct NormOptions {
  double eps = 1e-5;
  TensorOptions tensors;
};

struct RmsNormOptions {
  std::optional<double> eps;  ///< By default that of `rms_norm`, which follows the dtype.
  TensorOptions tensors;
};

/// Divides the trailing axes, which must have `shape`, by their root mean square.
struct RmsNorm : Module {
  explicit RmsNorm(ShapeRef shape, const RmsNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  Members members() const override { return {{"weight", weight}}; }

  Tensor weight;
  std::optional<double> eps;
};

/// Normalises each sample's groups of channels in [batch, channels, ...].
struct GroupNorm : Module {
  GroupNorm(int64_t groups, int64_t channels, const NormOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  Members members() const override { return {{"weight", weight}, {"bias", bias}}; }

  Tensor weight;
  Tensor bias;
  int64_t groups;
  double eps;
};

/// Normalises each channel of [batch, channels, ...]. In training mode a call moves the running statistics.
struct BatchNorm : Module {
  explicit BatchNorm(int64_t channels, const NormOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  Members members() const override {
    return {{"weight", weight},
            {"bias", bias},
            {"running_mean", running_mean},
            {"running_var", running_var},
            {"num_batches_tracked", batches}};
  }

  Tensor weight;
  Tensor bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer batches;
  double eps;
  double momentum = 0.1;
};

}  // namespace pullback::nn

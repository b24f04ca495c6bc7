// The basic layers, with PyTorch's parameter names, shapes and initial distributions.
#pragma once

#include <cstdint>
#include <optional>

#include "pullback/nn/module.h"

namespace pullback::nn {

struct LinearOptions {
  bool bias = true;
  TensorOptions tensors;
};

struct Linear : Module {
  Linear(int64_t inputs, int64_t outputs, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  Members members() const override { return {{"weight", weight}, {"bias", bias}}; }

  Tensor weight;  ///< [outputs, inputs]
  Tensor bias;
};

struct EmbeddingOptions {
  std::optional<int64_t> padding_index;  ///< A row that starts as zeros and gets no gradient.
  TensorOptions tensors;
};

struct Embedding : Module {
  Embedding(int64_t count, int64_t width, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& ids) const;
  Members members() const override { return {{"weight", weight}}; }

  Tensor weight;  ///< [count, width]
  std::optional<int64_t> padding_index;
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool bias = true;
  TensorOptions tensors;
};

/// Normalises over the trailing axes, which must have `shape`.
struct LayerNorm : Module {
  explicit LayerNorm(ShapeRef shape, const LayerNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;
  Members members() const override { return {{"weight", weight}, {"bias", bias}}; }

  Tensor weight;
  Tensor bias;
  double eps;
};

/// Merges the axes from `first` to `last`.
struct Flatten {
  int64_t first = 1;
  int64_t last = -1;
  Tensor operator()(const Tensor& input) const { return input.flatten(first, last); }
};

/// Acts in training mode only.
struct Dropout : Module {
  explicit Dropout(double probability = 0.5) : probability(probability) {}
  Tensor operator()(const Tensor& input) const;
  Members members() const override { return {}; }

  double probability;
};

}  // namespace pullback::nn

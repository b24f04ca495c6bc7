// Transformer layers and their stacks, with PyTorch's parameter names, shapes and initial distributions.
#pragma once

#include <functional>
#include <optional>

#include "pullback/nn/sequence_layers.h"
#include "pullback/ops/nn/activation/relu.h"

namespace pullback::nn {

struct TransformerOptions {
  int64_t hidden_width = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = relu;
  double eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;  ///< Whether each block normalises its input, and not its sum with that input.
  TensorOptions tensors;
};

/// What one attention may not see. See `MultiHeadOptions`.
struct AttentionMasks {
  Tensor mask;
  Tensor padding_mask;
  bool causal = false;
};

namespace detail {

/// What both kinds of layer have: attention to their own input, and a two-layer perceptron.
struct TransformerLayer : Module {
  TransformerLayer(int64_t width, int64_t heads, const TransformerOptions& options);

  TransformerOptions options;
  MultiheadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;

 protected:
  /// Adds what `attention` finds in `memory`, or in the input itself if that is undefined.
  Tensor attend(const MultiheadAttention& attention, const LayerNorm& norm, const Tensor& input, const Tensor& memory,
                const AttentionMasks& masks) const;
  Tensor feed_forward(const LayerNorm& norm, const Tensor& input) const;

 private:
  Tensor with_residual(const LayerNorm& norm, const Tensor& input, FunctionRef<Tensor(const Tensor&)> block) const;
};

}  // namespace detail

struct TransformerEncoderLayer : detail::TransformerLayer {
  TransformerEncoderLayer(int64_t width, int64_t heads, const TransformerOptions& options = {})
      : TransformerLayer(width, heads, options) {}
  Tensor operator()(const Tensor& input, const AttentionMasks& masks = {}) const;
  Members members() const override;
};

struct TransformerDecoderLayer : detail::TransformerLayer {
  TransformerDecoderLayer(int64_t width, int64_t heads, const TransformerOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& memory, const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const;
  Members members() const override;

  MultiheadAttention multihead_attn;
  LayerNorm norm3;
};

namespace detail {

/// Layers in a row, each with weights of its own, and then a norm if one is set.
template <class Layer>
struct TransformerStack : Module {
  TransformerStack(int64_t depth, int64_t width, int64_t heads, const TransformerOptions& options = {}) {
    for (int64_t i = 0; i < depth; ++i) layers.emplace_back(width, heads, options);
  }
  Members members() const override {
    Members all{{"layers", layers}};
    if (norm) all.emplace_back("norm", *norm);
    return all;
  }

  std::vector<Layer> layers;
  std::optional<LayerNorm> norm;

 protected:
  Tensor through_layers(Tensor value, const auto&... arguments) const {
    for (const Layer& layer : layers) value = layer(value, arguments...);
    return norm ? (*norm)(value) : value;
  }
};

}  // namespace detail

struct TransformerEncoder : detail::TransformerStack<TransformerEncoderLayer> {
  using TransformerStack::TransformerStack;
  Tensor operator()(const Tensor& input, const AttentionMasks& masks = {}) const {
    return through_layers(input, masks);
  }
};

struct TransformerDecoder : detail::TransformerStack<TransformerDecoderLayer> {
  using TransformerStack::TransformerStack;
  Tensor operator()(const Tensor& input, const Tensor& memory, const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const {
    return through_layers(input, memory, masks, memory_masks);
  }
};

}  // namespace pullback::nn

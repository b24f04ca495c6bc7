// Layers over sequences, with PyTorch's parameter names, shapes and initial distributions.
#pragma once

#include "pullback/nn/layers.h"
#include "pullback/ops/nn/attention/multi_head.h"
#include "pullback/ops/nn/recurrent/recurrent.h"

namespace pullback::nn {

struct RnnOptions {
  int64_t layers = 1;
  bool bidirectional = false;
  double dropout = 0;  ///< Between layers, in training mode.
  TensorOptions tensors;
};

/// An Elman network, an LSTM or a GRU over [time, batch, inputs].
struct Rnn : Module {
  Rnn(Cell cell, int64_t inputs, int64_t width, const RnnOptions& options = {});
  RecurrentResult operator()(const Tensor& input, const RecurrentState& state = {}) const;
  Members members() const override;

  Cell cell;
  RnnOptions options;
  std::vector<CellWeights> weights;  ///< Each layer's directions in turn.
};

struct MultiheadAttentionOptions {
  TensorOptions tensors;
};

struct MultiheadAttention : Module {
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options = {});
  /// The dropout of `options` acts in training mode only.
  MultiHeadResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             MultiHeadOptions options = {}) const;
  Members members() const override {
    return {{"in_proj_weight", input_weight}, {"in_proj_bias", input_bias}, {"out_proj", output}};
  }

  Tensor input_weight;  ///< [3 * width, width]
  Tensor input_bias;
  Linear output;
  int64_t heads;
};

}  // namespace pullback::nn

// One transformer block: attention and a feed-forward layer, each of which adds to the residual stream.
#pragma once

#include <vector>

#include "apps/models/layers.h"

namespace pullback::apps {

class Attention {
 public:
  explicit Attention(const WeightScope& scope);
  Tensor operator()(const Tensor& x, const Pass& pass) const;
  void finish_loading(const Pass& pass, bool is_new);

 private:
  /// Queries, keys and values, each [rows, length, this rank's heads, head width].
  Tensors project(const Tensor& x, const Pass& pass) const;

  const ModelConfig& config_;
  int layer_;
  std::vector<LinearLayer> projections_;
  LinearLayer out_;
  Norm query_norm_;
  Norm key_norm_;
};

class FeedForward {
 public:
  explicit FeedForward(const WeightScope& scope);
  Tensor operator()(const Tensor& x, const Pass& pass) const;
  void finish_loading(const Pass& pass, bool is_new);

 private:
  const ModelConfig& config_;
  std::vector<LinearLayer> up_;
  LinearLayer down_;
};

class Block {
 public:
  explicit Block(const WeightScope& scope);
  /// `x` is [rows, length, width].
  Tensor operator()(const Tensor& x, const Pass& pass) const;
  void finish_loading(const Pass& pass, bool is_new);

 private:
  double dropout_;
  // The order of the members is that of the weights, by which a checkpoint numbers the optimizer's state.
  Norm attention_norm_;
  Attention attention_;
  Norm attention_result_norm_;
  Norm feed_forward_norm_;
  FeedForward feed_forward_;
  Norm feed_forward_result_norm_;
};

}  // namespace pullback::apps

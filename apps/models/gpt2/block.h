// One transformer block of GPT-2. Its parameters have the names and shapes that they have in Hugging Face's files.
#pragma once

#include <cstdint>

#include "apps/models/gpt2/config.h"
#include "apps/models/gpt2/key_value_cache.h"
#include "pullback/pullback.h"

namespace pullback::apps {

/// Parameters are made on the meta device, so that no memory is filled with values that loading would replace.
inline constexpr TensorOptions kUnallocated = {.dtype = DType::float32, .device = Device::meta};

/// A linear layer whose weight is [inputs, outputs], the transpose of `nn::Linear`'s.
struct Projection : nn::Module {
  Projection(int64_t inputs, int64_t outputs)
      : weight(empty({inputs, outputs}, kUnallocated).requires_grad_()),
        bias(empty({outputs}, kUnallocated).requires_grad_()) {}
  /// Under tensor parallelism, a column-parallel layer returns only this rank's output features. A row-parallel layer
  /// takes only this rank's input features, and returns the full output.
  Tensor operator()(const Tensor& input) const;
  nn::Members members() const override { return {{"weight", weight}, {"bias", bias}}; }

  Tensor weight;
  Tensor bias;
};

class Block : public nn::Module {
 public:
  Block(const Gpt2Config& config, int64_t layer);

  /// `x` is [batch, length, width]. Once a `cache` holds tokens, it can take only one more at a time.
  Tensor operator()(const Tensor& x, LayerCache* cache) const;
  nn::Members members() const override;

 private:
  Tensor attend(const Tensor& x, LayerCache* cache) const;
  Tensor feed_forward(const Tensor& x) const;

  int64_t head_width_;
  double score_scale_;
  double attention_dropout_;
  Activation activation_;
  nn::LayerNorm attention_norm_;
  Projection query_key_value_;
  Projection attention_out_;
  nn::LayerNorm feed_forward_norm_;
  Projection up_;
  Projection down_;
  nn::Dropout residual_dropout_;
};

}  // namespace pullback::apps

// The keys and values of the tokens that a model has already read.
#pragma once

#include <cstdint>
#include <vector>

#include "apps/models/gpt2/config.h"
#include "pullback/pullback.h"

namespace pullback::apps {

/// One attention layer's part, for a single sequence of up to the model's context.
class LayerCache {
 public:
  explicit LayerCache(const Gpt2Config& config)
      : keys_(empty({1, config.heads, config.context, config.width / config.heads})), values_(empty_like(keys_)) {}

  int64_t length() const { return length_; }
  void clear() { length_ = 0; }

  /// Both are [1, heads, new tokens, head width].
  void append(const Tensor& keys, const Tensor& values) {
    keys_.narrow(2, length_, keys.size(2)).copy_(keys);
    values_.narrow(2, length_, keys.size(2)).copy_(values);
    length_ += keys.size(2);
  }

  Tensor keys() const { return keys_.narrow(2, 0, length_); }
  Tensor values() const { return values_.narrow(2, 0, length_); }

 private:
  Tensor keys_;
  Tensor values_;
  int64_t length_ = 0;
};

class KeyValueCache {
 public:
  explicit KeyValueCache(const Gpt2Config& config) {
    for (int64_t i = 0; i < config.layers; ++i) layers_.emplace_back(config);
  }

  LayerCache& layer(size_t index) { return layers_[index]; }
  int64_t length() const { return layers_[0].length(); }
  void clear() {
    for (LayerCache& layer : layers_) layer.clear();
  }

 private:
  std::vector<LayerCache> layers_;
};

}  // namespace pullback::apps

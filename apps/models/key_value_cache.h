// The keys and values of the tokens that a model has already read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "pullback/pullback.h"

namespace pullback::apps {

/// The keys or the values of one attention layer, for a single sequence. It grows as needed.
class CachedHeads {
 public:
  void truncate(int64_t length) { length_ = std::min(length_, length); }

  /// Takes [1, heads, new tokens, head width], and returns the same for all the tokens so far.
  Tensor append(const Tensor& added) {
    const int64_t first = std::exchange(length_, length_ + added.size(2));
    if (!memory_.defined() || length_ > memory_.size(2)) {
      const Tensor old = std::exchange(memory_, empty({1, added.size(1), 2 * length_, added.size(3)}, added.options()));
      if (first > 0) memory_.narrow(2, 0, first).copy_(old.narrow(2, 0, first));
    }
    memory_.narrow(2, first, added.size(2)).copy_(added);
    return memory_.narrow(2, 0, length_);
  }

 private:
  Tensor memory_;
  int64_t length_ = 0;
};

/// A rank of a pipeline fills only the layers that it runs.
class KeyValueCache {
 public:
  explicit KeyValueCache(int64_t layers) : keys(layers), values(layers) {}

  int64_t length() const { return length_; }
  /// Counts the tokens that a pass is about to append to the layers.
  void extend(int64_t tokens) { length_ += tokens; }
  /// Forgets all but the first `length` tokens.
  void truncate(int64_t length) {
    length_ = std::min(length_, length);
    for (CachedHeads& layer : keys) layer.truncate(length);
    for (CachedHeads& layer : values) layer.truncate(length);
  }

  std::vector<CachedHeads> keys;
  std::vector<CachedHeads> values;

 private:
  int64_t length_ = 0;
};

}  // namespace pullback::apps

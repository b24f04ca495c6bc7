// A text that a model extends, one token at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "apps/generate/sampler.h"
#include "apps/models/gpt2/model_folder.h"

namespace pullback::apps {

class Continuation {
 public:
  /// The model must be in evaluation mode, and outlive this. With no `prompt` it reads its start token, or a newline.
  Continuation(const Gpt2& model, const ModelDescription& description, std::vector<Token> prompt,
               const SamplingOptions& sampling);

  /// Returns the next token, or nothing if the model draws an end token.
  std::optional<Token> next();

  /// The logits from which `next` drew its last token.
  std::span<const float> logits() const { return {logits_.data<float>(), static_cast<size_t>(vocabulary_)}; }

 private:
  const Gpt2& model_;
  int64_t vocabulary_;  ///< Leaves out rows that only pad the embedding.
  std::vector<Token> end_tokens_;
  Sampler sampler_;
  KeyValueCache cache_;
  std::vector<Token> window_;  ///< The sliding window over the text: the tokens in the cache, then the unread ones.
  Tensor logits_;
};

}  // namespace pullback::apps

// A text that a model extends, one token at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "apps/generate/sampler.h"
#include "apps/models/language_model.h"
#include "apps/models/model_folder.h"

namespace pullback::apps {

class Continuation {
 public:
  /// Does the work of `LanguageModel::next_logits`.
  using NextLogits = std::function<Tensor(const Tensor& tokens, KeyValueCache& cache)>;

  /// The model and its description must outlive this.
  Continuation(const LanguageModel& model, const ModelDescription& description, const SamplingOptions& sampling);
  /// For a model that is spread over ranks.
  Continuation(NextLogits next_logits, const ModelDescription& description, const SamplingOptions& sampling);

  /// With no tokens, the model reads its start token, or a newline. It does not read again the tokens with which the
  /// earlier text also began.
  void set_prompt(std::vector<Token> prompt);
  /// The tokens of the prompt and of what has followed it, unless the window has slid.
  int64_t length() const { return std::ssize(window_); }

  /// Returns the next token, or nothing if the model draws an end token.
  std::optional<Token> next();

  /// The logits from which `next` drew its last token.
  std::span<const float> logits() const { return {logits_.data<float>(), static_cast<size_t>(vocabulary_)}; }

 private:
  NextLogits next_logits_;
  const ModelDescription& description_;
  int64_t vocabulary_;  ///< Leaves out rows that only pad the embedding.
  std::vector<Token> end_tokens_;
  Sampler sampler_;
  KeyValueCache cache_;
  std::vector<Token> window_;  ///< The sliding window over the text: the tokens in the cache, then the unread ones.
  Tensor logits_;
};

}  // namespace pullback::apps

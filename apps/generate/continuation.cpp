#include "apps/generate/continuation.h"

#include <algorithm>
#include <utility>

namespace pullback::apps {

Continuation::Continuation(const LanguageModel& model, const ModelDescription& description,
                           const SamplingOptions& sampling)
    : Continuation(std::bind_front(&LanguageModel::next_logits, &model), description, sampling) {}

Continuation::Continuation(NextLogits next_logits, const ModelDescription& description, const SamplingOptions& sampling)
    : next_logits_(std::move(next_logits)),
      description_(description),
      vocabulary_(std::min(description.config.vocabulary, description.tokenizer.size())),
      end_tokens_(description.end_tokens()),
      sampler_(sampling),
      cache_(description.config.layers()) {}

void Continuation::set_prompt(std::vector<Token> prompt) {
  const auto start = description_.config.start_token;
  if (prompt.empty()) prompt = start ? std::vector{*start} : description_.encode("\n");
  const int64_t shared = std::ranges::mismatch(prompt, window_).in1 - prompt.begin();
  // Keys that were turned by the frequencies of a long text do not serve a short one.
  const auto was_long = [&](const Rotary& rotary) { return cache_.length() > rotary.short_length; };
  cache_.truncate(
      std::ranges::any_of(description_.config.rotaries, was_long) ? 0 : std::min(shared, std::ssize(prompt) - 1));
  window_ = std::move(prompt);
}

std::optional<Token> Continuation::next() {
  const NoGrad no_grad;
  const int64_t context = description_.config.context;
  if (std::ssize(window_) > context) {
    // The cache holds what was computed at each position, so it is useless once the window slides, and the model must
    // read the whole window again. To make that rare, the window slides by a quarter of the context at a time.
    window_.erase(window_.begin(), window_.end() - (cache_.length() == 0 ? context : context - context / 4));
    cache_.truncate(0);
  }
  for (const Rotary& rotary : description_.config.rotaries) {
    if (cache_.length() <= rotary.short_length && length() > rotary.short_length) cache_.truncate(0);
  }
  const std::vector<int64_t> unread(window_.begin() + cache_.length(), window_.end());
  logits_ = next_logits_(tensor(unread), cache_).contiguous();

  const Token token = window_.emplace_back(sampler_(logits()));
  if (std::ranges::count(end_tokens_, token) > 0) return std::nullopt;
  return token;
}

}  // namespace pullback::apps

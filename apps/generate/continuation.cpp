#include "apps/generate/continuation.h"

#include <algorithm>
#include <utility>

namespace pullback::apps {

Continuation::Continuation(const Gpt2& model, const ModelDescription& description, std::vector<Token> prompt,
                           const SamplingOptions& sampling)
    : model_(model),
      vocabulary_(std::min(model.config().vocabulary, description.tokenizer.size())),
      end_tokens_(description.end_tokens()),
      sampler_(sampling),
      cache_(model.config()),
      window_(std::move(prompt)) {
  const auto start = model.config().start_token;
  if (window_.empty()) window_ = start ? std::vector{*start} : description.encode("\n");
}

std::optional<Token> Continuation::next() {
  const NoGrad no_grad;
  const int64_t context = model_.config().context;
  if (std::ssize(window_) > context) {
    // GPT-2's positions are absolute, so the cache is useless once the window slides, and the model must read the whole
    // window again. To make that rare, the window slides by a quarter of the context at a time.
    window_.erase(window_.begin(), window_.end() - (cache_.length() == 0 ? context : context - context / 4));
    cache_.clear();
  }
  const std::vector<int64_t> unread(window_.begin() + cache_.length(), window_.end());
  logits_ = model_.next_logits(tensor(unread), cache_).contiguous();

  const Token token = window_.emplace_back(sampler_(logits()));
  if (std::ranges::count(end_tokens_, token) > 0) return std::nullopt;
  return token;
}

}  // namespace pullback::apps

#include "apps/generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pullback/pullback.h"

namespace pullback::apps {

std::vector<Token> likeliest_tokens(std::span<const float> logits, int64_t count) {
  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto last = tokens.begin() + std::min<int64_t>(count, std::ssize(tokens));
  std::partial_sort(tokens.begin(), last, tokens.end(), [&](Token a, Token b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  tokens.erase(last, tokens.end());
  return tokens;
}

Token Sampler::operator()(std::span<const float> logits) {
  check<ValueError>(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }),
                    "the model's logits are not finite: its weights are damaged or too large");
  if (options_.temperature == 0) return likeliest_tokens(logits, 1)[0];

  const auto candidates = likeliest_tokens(logits, options_.top_k > 0 ? options_.top_k : std::ssize(logits));
  const double largest = logits[candidates[0]];
  std::vector<double> running_weights;
  running_weights.reserve(candidates.size());
  double total = 0;
  for (const Token token : candidates) {
    total += std::exp((logits[token] - largest) / options_.temperature);
    running_weights.push_back(total);
  }
  // The standard fixes the engine's output but not its distributions', and a seed should mean the same everywhere.
  const double uniform = static_cast<double>(engine_() >> 11) * 0x1p-53;
  return candidates[std::ranges::lower_bound(running_weights, uniform * total) - running_weights.begin()];
}

}  // namespace pullback::apps

// Choosing the next token from a model's logits.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "apps/tokenizer/merges.h"

namespace pullback::apps {

struct SamplingOptions {
  double temperature = 0.8;  ///< Divides the logits; 0 always takes the likeliest token.
  int64_t top_k = 40;        ///< Only this many of the likeliest tokens may be drawn; 0 allows all.
  uint64_t seed = 0;
};

/// The `count` tokens of largest logit, or all if there are fewer, from the largest down. Ties go to the lower token.
std::vector<Token> likeliest_tokens(std::span<const float> logits, int64_t count);

class Sampler {
 public:
  explicit Sampler(const SamplingOptions& options) : options_(options), engine_(options.seed) {}

  /// Throws if a logit is not finite.
  Token operator()(std::span<const float> logits);

 private:
  SamplingOptions options_;
  std::mt19937_64 engine_;
};

}  // namespace pullback::apps

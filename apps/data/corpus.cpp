#include "apps/data/corpus.h"

#include <algorithm>
#include <utility>

namespace pullback::apps {

Corpus::Corpus(std::vector<Token> tokens, double held_out, int64_t context)
    : tokens_(std::move(tokens)), split_(static_cast<int64_t>((1 - held_out) * tokens_.size())), context_(context) {
  check<ValueError>(training_tokens() > context,
                    "the text is too short: it has {} tokens to train on, but --context {} needs at least {}",
                    training_tokens(), context, context + 1);
  check<ValueError>(
      held_out_tokens() >= 2,
      "the text is too short: --held-out {} of its {} tokens leaves fewer than the 2 that validation needs", held_out,
      tokens_.size());
}

Batch Corpus::draw(int64_t sequences) const {
  return batch_at(randint(0, split_ - context_, {sequences}).to_vector<int64_t>(), context_);
}

int64_t Corpus::held_out_length() const { return std::min(context_, held_out_tokens() - 1); }

std::vector<int64_t> Corpus::held_out_starts(int64_t most) const {
  const int64_t tiles = (held_out_tokens() - 1) / held_out_length();
  std::vector<int64_t> starts(std::min(tiles, most));
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    starts[i] = split_ + i * tiles / std::ssize(starts) * held_out_length();
  }
  return starts;
}

Batch Corpus::batch_at(std::span<const int64_t> starts, int64_t length) const {
  const auto rows_from = [&](int64_t offset) {
    Tensor rows = empty({std::ssize(starts), length}, {.dtype = DType::int64});
    auto* row = rows.data<int64_t>();
    for (const int64_t start : starts) row = std::copy_n(&tokens_[start + offset], length, row);
    return rows;
  };
  return {rows_from(0), rows_from(1)};
}

}  // namespace pullback::apps

#include "apps/train/text_batches.h"

#include "apps/report/console.h"

namespace pullback::apps {
namespace {

/// Divides `count` rows from `first` on among a round's pieces, each weighted by its share of `all` rows.
void add_round(Rounds& rounds, const Batch& batch, int64_t first, int64_t count, int64_t width, int64_t all) {
  for (int64_t piece = 0; piece < width; ++piece) {
    const int64_t start = count * piece / width, rows = count * (piece + 1) / width - start;
    // The last held-out batch may leave a piece empty, which still has to take part.
    const auto own = [&](const Tensor& whole) { return whole.narrow(0, first + start, std::max<int64_t>(rows, 1)); };
    rounds.pieces.push_back(
        {own(batch.inputs), own(batch.targets), {batch.inputs.size(1)}, static_cast<double>(rows) / all});
  }
  rounds.tokens += count * batch.inputs.size(1);
}

}  // namespace

Rounds TextBatches::training_batch(int64_t /*step*/, int64_t width) const {
  // One draw for all the rounds, so that the data depends on --batch times --accumulate and not on how that is split.
  const Batch all = corpus_.draw(accumulate_ * batch_);
  Rounds rounds;
  for (int64_t part = 0; part < accumulate_; ++part)
    add_round(rounds, all, part * batch_, batch_, width, accumulate_ * batch_);
  return rounds;
}

int64_t TextBatches::held_out_batches(int64_t most) const {
  return (std::ssize(corpus_.held_out_starts(most * batch_)) + batch_ - 1) / batch_;
}

Rounds TextBatches::held_out_batch(int64_t index, int64_t most, int64_t width) const {
  const std::vector<int64_t> starts = corpus_.held_out_starts(most * batch_);
  const int64_t count = std::min(batch_, std::ssize(starts) - index * batch_);
  Rounds rounds;
  add_round(rounds, corpus_.held_out_batch(std::span(starts).subspan(index * batch_, count)), 0, count, width,
            std::ssize(starts));
  return rounds;
}

std::string TextBatches::describe() const {
  return fmt::format("text: {} tokens to train on, {} held out", with_commas(corpus_.training_tokens()),
                     with_commas(corpus_.held_out_tokens()));
}

}  // namespace pullback::apps

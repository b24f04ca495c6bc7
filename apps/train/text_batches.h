// Batches of equally long sequences from anywhere in a text.
#pragma once

#include "apps/data/corpus.h"
#include "apps/run/settings.h"
#include "apps/train/batches.h"

namespace pullback::apps {

class TextBatches final : public Batches {
 public:
  TextBatches(Corpus corpus, const TrainSettings& settings)
      : corpus_(std::move(corpus)), batch_(settings.batch), accumulate_(settings.accumulate) {}

  Objective objective() const override { return Objective::mean_over_tokens; }
  Rounds training_batch(int64_t step, int64_t width) const override;
  int64_t held_out_batches(int64_t most) const override;
  Rounds held_out_batch(int64_t index, int64_t most, int64_t width) const override;
  std::string describe() const override;

 private:
  Corpus corpus_;
  int64_t batch_;
  int64_t accumulate_;
};

}  // namespace pullback::apps

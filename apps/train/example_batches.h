// Batches of examples, packed end to end into rows with no padding.
#pragma once

#include <optional>
#include <span>

#include "apps/data/examples.h"
#include "apps/run/settings.h"
#include "apps/train/batches.h"

namespace pullback::apps {

class ExampleBatches final : public Batches {
 public:
  /// Without `held_out` examples of their own, it sets aside the share `settings.held_out` of the shuffled `examples`.
  ExampleBatches(ExampleSet examples, std::optional<ExampleSet> held_out, const TrainSettings& settings);

  /// The last step of an epoch takes the examples that are left.
  int64_t steps_in_epoch() const { return (std::ssize(training_) + step_examples_ - 1) / step_examples_; }
  /// The most tokens that must be in one row: those of a sequence, or of a pair that DPO compares.
  int64_t longest_row() const;
  /// A row is at most this long, unless a single sequence or pair is longer.
  void set_row_tokens(int64_t tokens) { row_tokens_ = tokens; }

  const std::vector<Example>& training_examples() const { return training_; }
  /// Changes with any token or label.
  std::string fingerprint() const;

  Objective objective() const override {
    return is_preference_ ? Objective::sum_over_pairs : Objective::sum_over_labels;
  }
  Rounds training_batch(int64_t step, int64_t width) const override;
  int64_t held_out_batches(int64_t most) const override;
  Rounds held_out_batch(int64_t index, int64_t most, int64_t width) const override;
  std::string describe() const override;

 private:
  /// What the loss is a mean over: the labelled tokens of an example or, for preferences, the example itself.
  int64_t terms_in(const Example& example) const;
  Rounds pack(const std::vector<const Example*>& examples, int64_t all_terms, int64_t width) const;

  std::vector<Example> training_;
  std::vector<Example> held_out_;
  bool is_preference_;
  int64_t cut_;
  int64_t skipped_;
  int64_t seed_;
  int64_t batch_;
  int64_t step_examples_;
  int64_t row_tokens_ = INT64_MAX;
  // The order of the examples in the latest epoch that was asked for.
  mutable int64_t ordered_epoch_ = -1;
  mutable std::vector<int64_t> order_;
};

}  // namespace pullback::apps

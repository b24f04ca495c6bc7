// Where a model's weights are in a pipeline, and which of them are gathered together under --shard.
#pragma once

#include <vector>

#include "apps/models/language_model.h"

namespace pullback::apps {

/// A part is what `--shard` gathers at once: a block, which has its number, or one of the two ends of the model.
class ModelLayout {
 public:
  static constexpr int kEmbeddingPart = -1;

  ModelLayout(const ModelConfig& config, const pipelining::Schedule& schedule);

  int stages() const { return static_cast<int>(stage_ranks_.size()); }
  /// The pipeline rank that runs a stage.
  int rank_of(int stage) const { return stage_ranks_[stage]; }
  /// A stage has the blocks from its own first one up to that of the next stage.
  int first_block(int stage) const { return static_cast<int>(layers_ * stage / stages()); }
  /// The pipeline ranks that hold a weight: two for an embedding that is tied to the head of another rank.
  std::vector<int> owners_of(const Weight& weight) const;

  /// The part with the last norm and the head, which is that of the embedding if the two are tied.
  int head_part() const { return head_part_; }
  int part_of(const Weight& weight) const;

 private:
  int64_t layers_;
  int head_part_;
  std::vector<int> stage_ranks_;
};

}  // namespace pullback::apps

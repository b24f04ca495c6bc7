#include "apps/train/model_layout.h"

namespace pullback::apps {

ModelLayout::ModelLayout(const ModelConfig& config, const pipelining::Schedule& schedule)
    : layers_(config.layers()), head_part_(config.tied_head ? kEmbeddingPart : kEmbeddingPart - 1) {
  for (int stage = 0; stage < schedule.stages; ++stage) stage_ranks_.push_back(schedule.rank_of(stage));
}

std::vector<int> ModelLayout::owners_of(const Weight& weight) const {
  const int first = stage_ranks_.front(), last = stage_ranks_.back();
  if (weight.place == Weight::Place::output) return {last};
  if (weight.place == Weight::Place::input_and_output && first != last) return {first, last};
  if (weight.place != Weight::Place::block) return {first};
  int stage = 0;
  while (first_block(stage + 1) <= weight.block) ++stage;
  return {rank_of(stage)};
}

int ModelLayout::part_of(const Weight& weight) const {
  if (weight.place == Weight::Place::block) return weight.block;
  return weight.place == Weight::Place::output ? head_part_ : kEmbeddingPart;
}

}  // namespace pullback::apps

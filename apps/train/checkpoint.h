// Checkpoints that are atomic as a whole.
//
// A checkpoint is model.safetensors, whose metadata names a step, and the optimizer's file for that step. The latter is
// written first and has a new name each time, so the rename of the former is the one instant at which the folder moves
// from one checkpoint to the next. The other files that a model needs are written before the first, and never change.
#pragma once

#include <cstdint>
#include <optional>

#include "apps/train/run_folder.h"
#include "apps/train/trainer.h"

namespace pullback::apps {

/// The step of the folder's checkpoint, if it has one. Throws if that is of another version.
std::optional<int64_t> checkpoint_step(const RunFolder& folder);

/// A run that is complete needs no `optimizer`, whose state is twice the size of the model.
void save_checkpoint(RunFolder& folder, int64_t step, const StateDict& weights,
                     const std::optional<StateDict>& optimizer);

void check_weights_intact(const RunFolder& folder, int64_t step);

void restore_optimizer(const RunFolder& folder, int64_t step, Trainer& trainer);

}  // namespace pullback::apps

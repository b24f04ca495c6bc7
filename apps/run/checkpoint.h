// Saving and loading checkpoints, so that a crash at any moment leaves one that is whole.
//
// A checkpoint is two files: the weights (of the model or its adapter), whose metadata names a step, and the
// optimizer's file for that step. The optimizer's file is written first, under a name that holds the step, so it
// replaces nothing. Renaming the new weights into place is then the single moment at which the folder moves from one
// checkpoint to the next. The other files of the model are written before the first checkpoint, and never change.
#pragma once

#include <cstdint>
#include <optional>

#include "apps/run/run_folder.h"
#include "pullback/pullback.h"

namespace pullback::apps {

/// The step of the folder's checkpoint, if it has one. Throws if the checkpoint is of an unknown version.
std::optional<int64_t> checkpoint_step(const RunFolder& folder);

/// Holds one tensor at a time. A run that is complete needs no `optimizer`, whose state is twice the size of the model.
void save_checkpoint(RunFolder& folder, int64_t step, const io::TensorSource& weights,
                     const std::optional<io::TensorSource>& optimizer);

/// Fetches the tensors in the order in which `save_checkpoint` does, and drops them. It is for the processes that help
/// the one that saves to put each tensor together.
void fetch_without_saving(const io::TensorSource& weights, const std::optional<io::TensorSource>& optimizer);

/// Throws if a file of the checkpoint does not match its checksum, or is from another step. It holds one tensor at a
/// time.
void check_checkpoint_intact(const RunFolder& folder, int64_t step, bool has_optimizer);

}  // namespace pullback::apps

// Sharded checkpoints. Every rank writes its own part, and the result loads under any mesh, placements and number of
// ranks.
//
// A checkpoint is a folder that all ranks can see. It holds a safetensors file for each rank that wrote anything, and
// checkpoint.json, which lists the parts and has the checksums of itself and of the other files. Replacing
// checkpoint.json commits the checkpoint, so a job that is killed while saving leaves the earlier one intact.
#pragma once

#include <filesystem>

#include "pullback/distributed/dtensor/dtensor.h"
#include "pullback/io/safetensors.h"
#include "pullback/optim/optimizer.h"

namespace pullback::distributed {

/// Saves the tensors and values of all ranks, which need not have the same names. If several ranks have the same part
/// under one name, the first rank's is saved; but differing optimizer state under one name is an error. If any rank
/// fails, all throw.
void save_checkpoint(const std::filesystem::path& folder, const StateDict& tensors, const io::Metadata& values = {},
                     Group group = Group::world());

/// Fills the tensors in place, and returns all the values. It does not communicate. It changes nothing if a name is
/// missing or a shape differs.
io::Metadata load_checkpoint(const std::filesystem::path& folder, const StateDict& tensors);

/// Returns a meta tensor for each tensor in the checkpoint, with its dtype and its global shape.
StateDict checkpoint_tensors(const std::filesystem::path& folder);

/// Whether a checkpoint has been committed in the folder.
bool holds_checkpoint(const std::filesystem::path& folder);

/// Restores an optimizer's `state_dict`, which was saved with `prefix` before each name. `load_checkpoint` cannot do
/// that, because a new optimizer has no state tensors to fill. For an optimizer that keeps state, it throws if the
/// checkpoint has none, or has state that the optimizer cannot hold.
void load_optimizer_checkpoint(const std::filesystem::path& folder, optim::Optimizer& optimizer,
                               const std::string& prefix = "");

}  // namespace pullback::distributed

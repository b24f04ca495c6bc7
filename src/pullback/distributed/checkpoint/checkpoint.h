// Checkpoints that every rank writes its own part of, and that load under any mesh, placements and number of ranks.
//
// The folder has checkpoint.json, which lists the parts, and a safetensors file for each rank that wrote any. The ranks
// must all see it. Replacing that one file commits a checkpoint, so a job that is killed leaves the earlier one whole.
// It has a checksum of itself, and that of each other file.
#pragma once

#include <filesystem>

#include "pullback/distributed/dtensor/dtensor.h"
#include "pullback/io/safetensors.h"
#include "pullback/optim/optimizer.h"

namespace pullback::distributed {

/// Ranks may have different names. What several have under one name is taken from the first of them, but the state of
/// different optimizers under one name is refused. If any rank fails, all throw.
void save_checkpoint(const std::filesystem::path& folder, const StateDict& tensors, const io::Metadata& values = {},
                     Group group = Group::world());

/// Fills the tensors in place, and returns all the values. It does not communicate. It changes nothing if a name is
/// missing or a shape differs.
io::Metadata load_checkpoint(const std::filesystem::path& folder, const StateDict& tensors);

/// A tensor on the meta device for each one that the checkpoint holds, with its dtype and its whole shape.
StateDict checkpoint_tensors(const std::filesystem::path& folder);

/// Whether a checkpoint has been committed in the folder.
bool holds_checkpoint(const std::filesystem::path& folder);

/// Restores the `state_dict` of an optimizer, saved with `prefix` before each name. A new optimizer has no state to
/// fill, so the function above would load nothing. If it keeps state, a checkpoint without any is refused, as is one
/// with state that it has no place for.
void load_optimizer_checkpoint(const std::filesystem::path& folder, optim::Optimizer& optimizer,
                               const std::string& prefix = "");

}  // namespace pullback::distributed

// Saving a sharded checkpoint in the background.
#pragma once

#include <future>

#include "pullback/distributed/checkpoint/checkpoint.h"

namespace pullback::distributed {

/// `save_checkpoint` that copies this rank's parts and returns, without waiting for the other ranks unless a DTensor is
/// partial. The tensors may then change. The future ends once the checkpoint is committed, or has the error on all
/// ranks.
///
/// Its messages never mix with the group's own. Members must start the group's background saves in the same order, in
/// which they then run. Another save to the folder, a load from it, and the exit of the process all come after it.
std::shared_future<void> async_save_checkpoint(const std::filesystem::path& folder, const StateDict& tensors,
                                               const io::Metadata& values = {}, Group group = Group::world());

namespace detail {

struct Contribution;

/// `own` must hold copies.
std::shared_future<void> write_checkpoint_in_background(Contribution own, Group group);

}  // namespace detail
}  // namespace pullback::distributed

// The checkpoints that this process is writing in the background.
#pragma once

#include <filesystem>
#include <functional>
#include <future>

#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed::detail {

/// Calls `save` on a thread of its own, once the earlier saves of this group and to this folder have ended and all
/// members have started this one. It is given a duplicate of the group. The process waits for it when it exits.
std::shared_future<void> start_save(const std::filesystem::path& folder, Group group, std::function<void(Group)> save);

/// Returns once the saves to this folder have ended, however they end.
void wait_for_saves(const std::filesystem::path& folder);

/// For a process that has failed: its saves stop waiting for the other ranks to start them after a few seconds. Those
/// ranks may be waiting for this one, and only its end ends the job.
void limit_waits_for_other_ranks();

}  // namespace pullback::distributed::detail

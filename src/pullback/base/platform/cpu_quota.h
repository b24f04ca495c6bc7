// How many cores a container or a batch system grants this process.
#pragma once

#include <filesystem>
#include <optional>

#include "pullback/base/platform/control_groups.h"

namespace pullback::detail {

/// The cores' worth of time, rounded up, that the process's control group and those above it allow, in either version
/// of control groups. Nothing if none sets a limit.
std::optional<int> cpu_quota(const std::filesystem::path& mount = kControlGroupMount,
                             const std::filesystem::path& membership = kControlGroupMembership);

/// The cores that Slurm has allotted to each of `ranks` processes on this node. Nothing outside a job.
std::optional<int> slurm_cores(int ranks);

/// The positive number with which an environment variable starts, if any.
std::optional<int> count_in_environment(const char* name);

}  // namespace pullback::detail

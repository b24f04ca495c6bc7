// How much processor time a container may use.
#pragma once

#include <filesystem>
#include <optional>

namespace pullback::detail {

/// The cores' worth of time, rounded up, that a control group of either version allows. Nothing if it sets no limit.
std::optional<int> cpu_quota(const std::filesystem::path& group = "/sys/fs/cgroup");

}  // namespace pullback::detail

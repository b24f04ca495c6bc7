// The control groups whose limits apply to this process.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace pullback::detail {

inline constexpr const char* kControlGroupMount = "/sys/fs/cgroup";
inline constexpr const char* kControlGroupMembership = "/proc/self/cgroup";

/// The folders of the process's control group and of those above it, for a `controller` such as "cpu", in either
/// version of control groups. Some of them may not exist.
std::vector<std::filesystem::path> control_groups(
    const std::string& controller, const std::filesystem::path& mount = kControlGroupMount,
    const std::filesystem::path& membership = kControlGroupMembership);

}  // namespace pullback::detail

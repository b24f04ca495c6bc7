#include "pullback/base/platform/cpu_quota.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>

namespace pullback::detail {
namespace {

std::optional<int> lower_limit(std::optional<int> a, std::optional<int> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

std::optional<int> quota_of_group(const std::filesystem::path& group) {
  // Without a limit, the quota is "max" or -1.
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min(std::ceil(quota / period), 1e6));
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& mount, const std::filesystem::path& membership) {
  std::optional<int> least;
  for (const auto& group : control_groups("cpu", mount, membership)) least = lower_limit(least, quota_of_group(group));
  return least;
}

std::optional<int> slurm_cores(int ranks) {
  std::optional<int> share = count_in_environment("SLURM_CPUS_ON_NODE");
  const int tasks = std::max(ranks, count_in_environment("SLURM_STEP_TASKS_PER_NODE").value_or(1));
  if (share) share = std::max(*share / tasks, 1);
  return lower_limit(share, count_in_environment("SLURM_CPUS_PER_TASK"));
}

std::optional<int> count_in_environment(const char* name) {
  const char* text = std::getenv(name);
  const int count = text != nullptr ? std::atoi(text) : 0;
  return count > 0 ? std::optional(count) : std::nullopt;
}

}  // namespace pullback::detail

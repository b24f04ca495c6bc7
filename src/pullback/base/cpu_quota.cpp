#include "pullback/base/cpu_quota.h"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace pullback::detail {

std::optional<int> cpu_quota(const std::filesystem::path& group) {
  // Without a limit, the quota is "max" or -1.
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min(std::ceil(quota / period), 1e6));
}

}  // namespace pullback::detail

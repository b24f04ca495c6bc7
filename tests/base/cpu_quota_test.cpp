#include "pullback/base/cpu_quota.h"

#include <gtest/gtest.h>

#include <fstream>

#include "support/scratch_folder.h"

namespace pullback::detail {
namespace {

TEST(CpuQuota, ReadsBothVersionsOfControlGroups) {
  const ScratchFolder folder;
  const std::filesystem::path group = folder / "group";
  std::filesystem::create_directories(group / "cpu");
  EXPECT_EQ(cpu_quota(group), std::nullopt);
  std::ofstream(group / "cpu.max") << "max 100000\n";
  EXPECT_EQ(cpu_quota(group), std::nullopt);
  std::ofstream(group / "cpu.max") << "250000 100000\n";
  EXPECT_EQ(cpu_quota(group), 3);

  std::filesystem::remove(group / "cpu.max");
  std::ofstream(group / "cpu/cpu.cfs_period_us") << "100000\n";
  std::ofstream(group / "cpu/cpu.cfs_quota_us") << "-1\n";
  EXPECT_EQ(cpu_quota(group), std::nullopt);
  std::ofstream(group / "cpu/cpu.cfs_quota_us") << "50000\n";
  EXPECT_EQ(cpu_quota(group), 1);
}

}  // namespace
}  // namespace pullback::detail

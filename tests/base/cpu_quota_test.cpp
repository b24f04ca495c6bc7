#include "pullback/base/platform/cpu_quota.h"

#include <gtest/gtest.h>

#include <fstream>

#include "support/scratch_folder.h"

namespace pullback::detail {
namespace {

TEST(CpuQuota, ReadsBothVersionsOfControlGroups) {
  const ScratchFolder folder;
  const std::filesystem::path group = folder / "group";
  std::filesystem::create_directories(group / "cpu");
  const auto cpu_quota = [&](const auto& mount) { return detail::cpu_quota(mount, folder / "no membership"); };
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

TEST(CpuQuota, TakesTheLeastOfTheNestedGroups) {
  const ScratchFolder folder;
  const std::filesystem::path mount = folder / "mount", membership = folder / "membership";
  std::filesystem::create_directories(mount / "job/step");
  std::filesystem::create_directories(mount / "cpu/old");
  std::ofstream(mount / "job/cpu.max") << "400000 100000\n";
  std::ofstream(mount / "job/step/cpu.max") << "600000 100000\n";
  std::ofstream(mount / "cpu/old/cpu.cfs_period_us") << "100000\n";
  std::ofstream(mount / "cpu/old/cpu.cfs_quota_us") << "200000\n";
  std::ofstream(membership) << "3:cpuset:/old\n0::/job/step\n";
  EXPECT_EQ(cpu_quota(mount, membership), 4);
  std::ofstream(membership) << "3:cpu,cpuacct:/old\n";
  EXPECT_EQ(cpu_quota(mount, membership), 2);
}

}  // namespace
}  // namespace pullback::detail

#include "pullback/base/platform/numa.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string>

#include "pullback/base/platform/threads.h"

namespace pullback::detail {
namespace {

int64_t count_cores(std::span<const NumaNode> nodes) {
  int64_t cores = 0;
  for (const NumaNode& node : nodes) cores += std::ssize(node.cores);
  return cores;
}

}  // namespace

std::vector<NumaNode> numa_nodes(std::span<const int> cores, const std::filesystem::path& folder) {
  std::vector<NumaNode> nodes;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    NumaNode node = {};
    if (std::sscanf(entry.path().filename().c_str(), "node%d", &node.number) != 1) continue;
    for (const int core : cores) {
      if (exists(entry.path() / ("cpu" + std::to_string(core)), absent)) node.cores.push_back(core);
    }
    if (!node.cores.empty()) nodes.push_back(std::move(node));
  }
  std::ranges::sort(nodes, {}, &NumaNode::number);
  return nodes;
}

std::span<const NumaNode> nodes_for_team(int threads, std::span<const NumaNode> nodes) {
  const auto holds_team = [&](const NumaNode& node) { return std::ssize(node.cores) >= threads; };
  const bool is_spread =
      nodes.size() > 1 && std::ranges::none_of(nodes, holds_team) && threads > count_cores(nodes) / 2;
  return is_spread ? nodes : nodes.first(0);
}

std::span<const NumaNode> nodes_for_team(int threads) {
  static const auto& nodes = *new std::vector(numa_nodes(allowed_cores()));
  return nodes_for_team(threads, nodes);
}

const NumaNode& node_of_thread(int thread, int threads, std::span<const NumaNode> nodes) {
  int64_t core = thread * count_cores(nodes) / threads;
  for (const NumaNode& node : nodes) {
    core -= std::ssize(node.cores);
    if (core < 0) return node;
  }
  return nodes.back();
}

void interleave_pages(void* start, size_t bytes, std::span<const NumaNode> nodes) {
  int policy = MPOL_DEFAULT;
  if (nodes.empty() || syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) != 0 || policy != MPOL_DEFAULT)
    return;
  constexpr size_t kBits = 64;
  std::vector<uint64_t> mask(nodes.back().number / kBits + 1);
  for (const NumaNode& node : nodes) mask[node.number / kBits] |= uint64_t{1} << node.number % kBits;
  syscall(SYS_mbind, start, bytes, MPOL_INTERLEAVE, mask.data(), mask.size() * kBits + 1, 0);
}

}  // namespace pullback::detail

// Placing threads and memory on a machine whose cores are nearer to some of its memory than to the rest.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

namespace pullback::detail {

struct NumaNode {
  int number;
  std::vector<int> cores;
};

/// The nodes that have any of `cores`, each with those that it has, in order.
std::vector<NumaNode> numa_nodes(std::span<const int> cores,
                                 const std::filesystem::path& folder = "/sys/devices/system/node");

/// The nodes over which a team of `threads` is spread. There are none if it would fit on one node, or if it would leave
/// half of the cores to others: the system then places it better, since it knows those others.
std::span<const NumaNode> nodes_for_team(int threads, std::span<const NumaNode> nodes);
/// The same, for the cores that this process was first allowed.
std::span<const NumaNode> nodes_for_team(int threads);

/// Consecutive threads share a node, and each node gets threads in proportion to its cores.
const NumaNode& node_of_thread(int thread, int threads, std::span<const NumaNode> nodes);

/// Has pages that are not yet touched come from the nodes in turn. A page serves many tensors and threads in its life,
/// so the node that touches it first has no special claim, and this way all the memory channels are used. It does
/// nothing if there are no nodes, or if the user has chosen a policy.
void interleave_pages(void* start, size_t bytes, std::span<const NumaNode> nodes);

}  // namespace pullback::detail

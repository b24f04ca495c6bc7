#include "pullback/distributed/collectives/operations.h"

#include <cstdlib>

namespace pullback::distributed::detail {
namespace {

constexpr int kMostDirectRanks = 8;

}  // namespace

bool exchanges_directly(const Group& group) {
  static const std::string choice =
      std::getenv("PULLBACK_COLLECTIVES") != nullptr ? std::getenv("PULLBACK_COLLECTIVES") : "";
  check<ValueError>(choice.empty() || choice == "mpi" || choice == "direct",
                    "PULLBACK_COLLECTIVES must be mpi or direct, got '{}'", choice);
  if (group.size() == 1 || !choice.empty()) return group.size() == 1 || choice == "direct";
  // No launcher watches ranks that have joined, and one of MPI's collectives would not notice that a member has died.
  if (comm::detail::has_joined()) return true;
  const auto is_near = [](int rank) {
    return comm::detail::host_of(rank) == comm::detail::host_of(comm::world_rank());
  };
  return group.size() <= kMostDirectRanks && std::ranges::all_of(group.ranks(), is_near);
}

comm::Work start_operation(const Collective& call, std::string_view name) {
  const bool is_direct =
      call.kind == Collective::send || call.kind == Collective::receive || exchanges_directly(call.group);
  return comm::Work(is_direct ? direct_exchange(call, name) : mpi_collective(call, name));
}

}  // namespace pullback::distributed::detail

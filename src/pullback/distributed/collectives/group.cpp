#include "pullback/distributed/collectives/group.h"

#include <strings.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <numeric>

#include "pullback/comm/job/rank_variables.h"
#include "pullback/comm/transport.h"

namespace pullback::distributed {

using detail::GroupState;

namespace {

constexpr int kChannelBits = 2;
/// A duplicate's context has its group's handle in this many low bits, and its own number above them.
constexpr int kHandleBits = 31;
constexpr int64_t kSelfHandle = INT64_MAX;
constexpr Seconds kDefaultTimeout = std::chrono::minutes(30);

std::atomic<bool>& debug_setting() {
  static std::atomic<bool> enabled = [] {
    const char* level = std::getenv("TORCH_DISTRIBUTED_DEBUG");
    return level != nullptr && strcasecmp(level, "DETAIL") == 0;
  }();
  return enabled;
}

/// All groups, indexed by handle. The table is never destroyed, so that a group may be used while the process ends.
struct GroupTable {
  static GroupTable& instance() {
    static GroupTable& table = *new GroupTable;
    return table;
  }

  GroupState& add(GroupState state) {
    const std::scoped_lock lock(mutex);
    state.handle = std::ssize(states);
    state.context = state.handle;
    return states.emplace_back(std::move(state));
  }

  std::mutex mutex;
  std::deque<GroupState> states;
};

}  // namespace

Group Group::world() {
  static const Group everyone = [] {
    std::vector<int> ranks(comm::world_size());
    std::iota(ranks.begin(), ranks.end(), 0);
    return Group(GroupTable::instance().add({std::move(ranks), comm::world_rank(), kDefaultTimeout}));
  }();
  return everyone;
}

// This group never sends, so it takes no entry in the table. If only some ranks called this, an entry would give their
// later groups different handles from the other ranks'.
Group Group::self() {
  // Nor does it start MPI, which all ranks must do together.
  static const int own = comm::detail::has_joined() ? comm::world_rank() : comm::job::launched_place().rank;
  static GroupState alone{{own}, 0, kDefaultTimeout, kSelfHandle};
  return Group(alone);
}

Group::Group(std::vector<int> ranks) {
  const Group everyone = world();
  std::vector<bool> seen(everyone.size());
  for (const int rank : ranks) {
    check<ValueError>(rank >= 0 && rank < everyone.size() && !seen[rank],
                      "a group's ranks must differ and be from 0 to {}, but one is {}", everyone.size() - 1, rank);
    seen[rank] = true;
  }
  const auto place = static_cast<int>(std::ranges::find(ranks, everyone.rank()) - ranks.begin());
  state_ = &GroupTable::instance().add({std::move(ranks), seen[everyone.rank()] ? place : -1, everyone.timeout()});
}

int Group::rank_of(int world_rank) const {
  const auto found = std::ranges::find(ranks(), world_rank);
  check<ValueError>(found != ranks().end(), "rank {} is not part of the group", world_rank);
  return static_cast<int>(found - ranks().begin());
}

GroupState& GroupState::with_handle(int64_t handle) {
  if (handle == kSelfHandle) return Group::self().state();
  GroupTable& table = GroupTable::instance();
  const std::scoped_lock lock(table.mutex);
  check<ValueError>(handle >= 0 && handle < std::ssize(table.states), "there is no process group {}", handle);
  return table.states[handle];
}

std::vector<int64_t> GroupState::collectives_by_handle() {
  GroupTable& table = GroupTable::instance();
  const std::scoped_lock lock(table.mutex);
  std::vector<int64_t> counts;
  counts.reserve(table.states.size());
  for (const GroupState& state : table.states) counts.push_back(state.collectives);
  return counts;
}

comm::detail::Address GroupState::address(Channel channel, int64_t number) const {
  return {context << kChannelBits | static_cast<uint64_t>(channel), number};
}

GroupState GroupState::duplicate() {
  return {ranks, rank, timeout, -1, static_cast<uint64_t>(++duplicates) << kHandleBits | context};
}

bool is_debug_enabled() { return debug_setting(); }
void set_debug_enabled(bool enabled) { debug_setting() = enabled; }

}  // namespace pullback::distributed

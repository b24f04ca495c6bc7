#include "pullback/distributed/group.h"

#include <strings.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <numeric>

#include "pullback/comm/transport.h"

namespace pullback::distributed {
namespace {

constexpr int kGroupBits = 9;
constexpr int kChannelBits = 2;
constexpr int64_t kSelfHandle = INT64_MAX;
constexpr Seconds kDefaultTimeout = std::chrono::minutes(30);

std::atomic<bool>& debug_setting() {
  static std::atomic<bool> enabled = [] {
    const char* level = std::getenv("TORCH_DISTRIBUTED_DEBUG");
    return level != nullptr && strcasecmp(level, "DETAIL") == 0;
  }();
  return enabled;
}

}  // namespace

Group::State* Group::find_or_add(int64_t handle, std::optional<State> added) {
  static std::mutex mutex;
  static auto& states = *new std::deque<State>;
  const std::scoped_lock lock(mutex);
  if (added) {
    added->handle = handle = std::ssize(states);
    states.push_back(std::move(*added));
  }
  check<ValueError>(handle >= 0 && handle < std::ssize(states), "there is no process group {}", handle);
  return &states[handle];
}

Group Group::world() {
  static const Group everyone = [] {
    std::vector<int> ranks(comm::world_size());
    std::iota(ranks.begin(), ranks.end(), 0);
    return Group(find_or_add(0, State{std::move(ranks), comm::world_rank(), 0, kDefaultTimeout}));
  }();
  return everyone;
}

// It never sends, so it needs no handle of its own, which would put the ranks' counts of groups out of step.
Group Group::self() {
  static State alone{{world().rank()}, 0, kSelfHandle, kDefaultTimeout};
  return Group(&alone);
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
  state_ = find_or_add(0, State{std::move(ranks), seen[everyone.rank()] ? place : -1, 0, everyone.timeout()});
}

Group Group::from_handle(int64_t handle) {
  return handle == kSelfHandle ? self() : Group(find_or_add(handle, std::nullopt));
}

int Group::rank_of(int world_rank) const {
  const auto found = std::ranges::find(ranks(), world_rank);
  check<ValueError>(found != ranks().end(), "rank {} is not part of the group", world_rank);
  return static_cast<int>(found - ranks().begin());
}

int Group::tag(Channel channel, int64_t number) const {
  static const int kNumberBits = comm::detail::tag_bits() - kGroupBits - kChannelBits;
  const int64_t prefix = (handle() % (1 << kGroupBits)) << kChannelBits | static_cast<int64_t>(channel);
  return static_cast<int>(prefix << kNumberBits | (number & ((int64_t{1} << kNumberBits) - 1)));
}

bool is_debug_enabled() { return debug_setting(); }
void set_debug_enabled(bool enabled) { debug_setting() = enabled; }

}  // namespace pullback::distributed

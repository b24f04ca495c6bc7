// Sets of ranks that communicate.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "pullback/comm/message.h"
#include "pullback/sym/shape.h"

namespace pullback::distributed {

using pullback::opt_in;  // To formatting by `to_string`.

using Seconds = std::chrono::duration<double>;

namespace detail {

/// Traffic of different channels never mixes.
enum class Channel : uint8_t { collective, message, pipeline };

struct GroupState {
  static GroupState& with_handle(int64_t handle);

  comm::detail::Address address(Channel channel, int64_t number) const;
  /// The same members with traffic of their own. They must all ask for their duplicates in one order.
  /// It has no handle, so its collectives can be started but not run.
  GroupState duplicate();

  std::vector<int> ranks;
  int rank;
  Seconds timeout;
  int64_t handle = 0;       ///< A number for the group, by which an op can take it.
  uint64_t context = 0;     ///< Tells its traffic from that of every other group.
  int64_t collectives = 0;  ///< How many have started.
  int64_t duplicates = 0;
  int64_t sharded_units = 0;  ///< How many have been made over it.
};

}  // namespace detail

/// A handle, which lasts as long as the process. The members of a group must start its collectives in the same order.
class Group {
 public:
  /// All the ranks of the job. The first call starts MPI; a process that no launcher has started is a world of one.
  static Group world();

  /// This process alone.
  static Group self();

  /// Some ranks of the world, in this order. It does not communicate, but every rank of the world must make its groups
  /// in the same order, also those of which it is no member. Ranks that make disjoint groups at once may each pass
  /// their own.
  explicit Group(std::vector<int> ranks);

  bool is_member() const { return state_->rank >= 0; }
  /// This process's place in the group; -1 if it has none.
  int rank() const { return state_->rank; }
  int size() const { return static_cast<int>(state_->ranks.size()); }
  /// Each member's rank in the world.
  const std::vector<int>& ranks() const { return state_->ranks; }
  /// The place of a rank of the world. Throws if it has none.
  int rank_of(int world_rank) const;

  /// How long a wait for one of its operations may last. A new group has the world's, which starts at 30 minutes.
  Seconds timeout() const { return state_->timeout; }
  void set_timeout(Seconds timeout) const { state_->timeout = timeout; }

  explicit Group(detail::GroupState& state) : state_(&state) {}
  detail::GroupState& state() const { return *state_; }

 private:
  detail::GroupState* state_;
};

/// In debug mode, each collective first checks that all members are making the same call with the same shapes, and
/// `to_local` that a gradient declared replicated is so. Set it alike on all ranks. TORCH_DISTRIBUTED_DEBUG=DETAIL
/// turns it on from the start.
bool is_debug_enabled();
void set_debug_enabled(bool enabled);

}  // namespace pullback::distributed

// Sets of ranks that communicate.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "pullback/comm/communicator.h"
#include "pullback/comm/message.h"
#include "pullback/sym/shape.h"

namespace pullback::distributed {

using pullback::opt_in;  // Lets fmt format this namespace's types with `to_string`.

using Seconds = std::chrono::duration<double>;

namespace detail {

/// Traffic of different channels never mixes.
enum class Channel : uint8_t { collective, message, pipeline };

struct GroupState {
  static GroupState& with_handle(int64_t handle);
  /// The `collectives` of every group, by its handle.
  static std::vector<int64_t> collectives_by_handle();

  comm::detail::Address address(Channel channel, int64_t number) const;
  /// Returns a group with the same members whose messages never mix with this one's. All members must make their
  /// duplicates in the same order. A duplicate has no handle, so it can be used with `start` but not with `run`.
  GroupState duplicate();

  std::vector<int> ranks;
  int rank;
  Seconds timeout;
  int64_t handle = 0;       ///< Identifies the group in the arguments of an op.
  uint64_t context = 0;     ///< Distinguishes its messages from every other group's.
  int64_t collectives = 0;  ///< How many collectives have started, which numbers the next.
  int64_t duplicates = 0;
  int64_t sharded_units = 0;  ///< How many `ShardedUnit`s have been made over the group.
  std::shared_ptr<comm::detail::Communicator> communicator = {};  ///< Null until a collective needs it.
};

}  // namespace detail

/// A handle to a set of ranks. The group lasts as long as the process. Its members must start its collectives in the
/// same order.
class Group {
 public:
  /// All the ranks of the job. The first call starts MPI; a process that no launcher has started is a world of one.
  static Group world();

  /// This process alone.
  static Group self();

  /// A group of the given world ranks, in that order. Making it does not communicate, but every rank of the world must
  /// make its groups in the same order, including those of which it is not a member. To make several disjoint groups at
  /// once, each rank may instead pass only its own.
  explicit Group(std::vector<int> ranks);

  bool is_member() const { return state_->rank >= 0; }
  /// This process's rank in the group; -1 if it is not a member.
  int rank() const { return state_->rank; }
  int size() const { return static_cast<int>(state_->ranks.size()); }
  /// Each member's rank in the world.
  const std::vector<int>& ranks() const { return state_->ranks; }
  /// Converts a world rank to a rank in the group. Throws if it is not a member.
  int rank_of(int world_rank) const;

  /// How long a wait for one of its operations may last. A new group has the world's, which starts at 30 minutes.
  Seconds timeout() const { return state_->timeout; }
  void set_timeout(Seconds timeout) const { state_->timeout = timeout; }

  explicit Group(detail::GroupState& state) : state_(&state) {}
  detail::GroupState& state() const { return *state_; }

 private:
  detail::GroupState* state_;
};

/// In debug mode, each collective first checks that all members are making the same call with the same shapes. The
/// backward pass of `to_local` also checks that a gradient which was declared replicated is the same on all ranks. Set
/// it to the same value on all ranks. TORCH_DISTRIBUTED_DEBUG=DETAIL turns it on from the start.
bool is_debug_enabled();
void set_debug_enabled(bool enabled);

}  // namespace pullback::distributed

// The rounds of messages that go before each of MPI's collectives.
//
// A blocking collective cannot be interrupted, does not say whom it waits for, and corrupts memory or hangs if the
// ranks make different calls. So the ranks first pass round a summary of their calls. In round k each sends what it
// knows to the rank 2^k places after it, and after log2(n) rounds all know of all.
//
// This also makes it safe to create a communicator. Open MPI creates one at a time in a process, so two creations that
// each wait for a rank which has not come can deadlock.
#pragma once

#include "pullback/comm/work.h"

namespace pullback::comm::detail {

/// What a rank is about to do.
struct Intent {
  uint64_t call;    ///< Stands for the kind of collective and its options.
  uint64_t layout;  ///< Stands for those sizes and types of the data that all members know.
  uint64_t bytes;   ///< Their total, for errors.
  // The sizes of the pieces that this rank sends or receives, which may differ between ranks.
  uint64_t shortest_piece = UINT64_MAX;
  uint64_t longest_piece = 0;
};

/// Gives `operation` its rounds, in which all members fail with a `MismatchError` unless they intend the same. When the
/// rounds have ended, the result has the shortest and the longest piece of any member.
std::shared_ptr<const Intent> add_agreement(Operation& operation, const Intent& intent, Address address,
                                            std::shared_ptr<const std::vector<int>> ranks, int member);

}  // namespace pullback::comm::detail

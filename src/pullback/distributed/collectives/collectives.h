// Communication of plain tensors, of any dtype, strides and size. Autograd does not see it.
//
// `distributed/` has five folders, and each uses only those before it: `collectives/`, `dtensor/`, `parallel/`,
// `checkpoint/` and `pipelining/`.
//
// This one gives `comm/` its tensors. A `Group` is a list of ranks, and a `Collective` describes one call. `rounds.cpp`
// turns the call into rounds of messages with arithmetic between them. A blocking collective is an op, so compiled code
// keeps its order.
#pragma once

#include <map>

#include "pullback/comm/work.h"
#include "pullback/core/tensor.h"
#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed {

enum class ReduceOp : uint8_t { sum, avg, product, min, max, bit_and, bit_or, bit_xor };

/// One call. Each kind takes k tensors at once, or k lists of one piece for each member, laid end to end. Pieces may
/// differ in size. Ranks are places in the group.
struct Collective {
  enum Kind : uint8_t {
    all_reduce,      ///< `outputs` in place.
    reduce,          ///< The same, with the result at the root alone.
    broadcast,       ///< The root's `outputs` to the others'.
    all_gather,      ///< `inputs` to pieces of `outputs`.
    gather,          ///< The same, with `outputs` at the root alone.
    reduce_scatter,  ///< Pieces of `inputs` to `outputs`.
    scatter,         ///< The root's pieces of `inputs` to `outputs`.
    all_to_all,      ///< Pieces to pieces.
    barrier,
    send,     ///< `inputs` to the root, which is just the other rank.
    receive,  ///< `outputs` from it, or from any rank if it is negative.
  };

  Kind kind;
  Group group;
  Tensors outputs = {};
  Tensors inputs = {};
  int root = 0;
  /// Terms are combined in the order of the ranks, so all get the same bits in every run.
  ReduceOp op = ReduceOp::sum;
  /// A receive takes only what was sent with its tag. Any other kind fails unless the members give the same one.
  int64_t tag = 0;
};

std::string_view to_string(Collective::Kind kind);

/// Runs it to its end. This is an op, so compiled code has it in its graph, and never drops, repeats or reorders it.
void run(const Collective& collective);

/// Starts it, after whatever has been captured has run. Leave its tensors alone until it has been waited for.
comm::Work start(const Collective& collective);

/// Waits, while the host's other threads go on and its signals are heard.
void wait(const comm::Work& work);

// The common cases.
inline void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum, Group group = Group::world()) {
  run({.kind = Collective::all_reduce, .group = group, .outputs = {tensor}, .op = op});
}
inline void broadcast(const Tensor& tensor, int root, Group group = Group::world()) {
  run({.kind = Collective::broadcast, .group = group, .outputs = {tensor}, .root = root});
}
inline void barrier(Group group = Group::world()) { run({Collective::barrier, group}); }

// Bytes of any length.
std::vector<std::string> all_gather_bytes(std::string_view mine, Group group = Group::world());
std::string broadcast_bytes(std::string_view roots, int root, Group group = Group::world());

/// How many of each kind this thread has run or started.
const std::map<Collective::Kind, int64_t>& collective_counts();

namespace detail {

/// The transfers and arithmetic of a checked call. Its tensors have their memory.
comm::detail::Operation plan_collective(const Collective& collective);

}  // namespace detail
}  // namespace pullback::distributed

// Communication of plain tensors, of any dtype, strides and size. Autograd does not see it.
//
// `distributed/` has five folders, and each uses only those before it: `collectives/`, `dtensor/`, `parallel/`,
// `checkpoint/` and `pipelining/`.
//
// `collectives/` is the tensor interface to `comm/`, which moves only bytes. A `Group` is a list of ranks, and a
// `Collective` describes one call. `operations.h` carries it out, by MPI's own collectives or by a direct exchange. A
// blocking collective is an op, so compiled code keeps its order.
#pragma once

#include <map>

#include "pullback/comm/work.h"
#include "pullback/core/tensor.h"
#include "pullback/distributed/collectives/byte_strings.h"
#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed {

enum class ReduceOp : uint8_t { sum, avg, product, min, max, bit_and, bit_or, bit_xor };

/// One collective call, which may cover k tensors at once. Where a kind takes pieces, the list holds one piece for each
/// member of the group for the first tensor, then the same for the second, and so on. Pieces may differ in size. Ranks
/// are numbered within the group.
struct Collective {
  enum Kind : uint8_t {
    all_reduce,      ///< Reduces `outputs` in place.
    reduce,          ///< The same, with the result at the root alone.
    broadcast,       ///< Copies the root's `outputs` to the others'.
    all_gather,      ///< Gathers `inputs` into the pieces of `outputs`.
    gather,          ///< The same, with `outputs` at the root alone.
    reduce_scatter,  ///< Reduces the pieces of `inputs` into `outputs`.
    scatter,         ///< Sends the root's pieces of `inputs` to `outputs`.
    all_to_all,      ///< Exchanges the pieces of `inputs` into those of `outputs`.
    barrier,
    send,     ///< Sends `inputs` to the rank that `root` names.
    receive,  ///< Receives `outputs` from `root`, or from any rank if that is negative.
  };

  Kind kind;
  Group group;
  Tensors outputs = {};
  Tensors inputs = {};
  int root = 0;
  /// All members get the same bits, and so does every run on the same ranks with the same settings of MPI.
  ReduceOp op = ReduceOp::sum;
  /// A receive takes only what was sent with its tag. Any other kind fails unless the members give the same one.
  int64_t tag = 0;
};

std::string_view to_string(Collective::Kind kind);

/// Runs a collective and waits for it. This is an op, so compiled code has it in its graph, and never drops, repeats or
/// reorders it.
void run(const Collective& collective);

/// Starts a collective, after running any deferred ops. Do not touch its tensors until it has been waited for.
comm::Work start(const Collective& collective);

/// Waits with the host's lock released. It throws if the user interrupts the program.
void wait(const comm::Work& work);

// The common cases.
inline void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum, Group group = Group::world()) {
  run({.kind = Collective::all_reduce, .group = group, .outputs = {tensor}, .op = op});
}
inline void broadcast(const Tensor& tensor, int root, Group group = Group::world()) {
  run({.kind = Collective::broadcast, .group = group, .outputs = {tensor}, .root = root});
}
inline void barrier(Group group = Group::world()) { run({Collective::barrier, group}); }

/// How many of each kind this thread has run or started.
const std::map<Collective::Kind, int64_t>& collective_counts();

}  // namespace pullback::distributed

// Turns the gradients of a unit's unsharded parameters into those of its shards.
#pragma once

#include "pullback/distributed/parallel/gathered_parameters.h"

namespace pullback::distributed {

struct ShardReduction {
  /// What the sum over the ranks is divided by. By default, their number.
  std::optional<double> divisor;
  /// Whether to also reduce over the mesh's replicating dims. While this is false, each replica accumulates its own
  /// sums, and the shards get no gradient.
  bool between_replicas = true;
};

/// The dtypes of a unit's floating parameters while it runs. The shards and their `grad` keep their own.
struct MixedPrecision {
  std::optional<DType> parameters = {};  ///< Of the unsharded parameters. By default, that of their shards.
  /// In which gradients are reduced, and accumulate until then. By default, that of the unsharded parameters.
  std::optional<DType> gradients = {};
};

namespace detail {

class ShardReducer {
 public:
  ShardReducer(const Tensors& shards, const Tensors& unsharded, Mesh mesh, GatheredParameters& gathered,
               std::optional<DType> gradient_dtype);

  /// For each parameter, a tensor of its local shape and the gradients' dtype, which takes no memory.
  const Tensors& holders() const { return holders_; }
  /// Moves each gradient that is to be reduced in another dtype to the `grad` of its holder, and adds it up there.
  void hold_gradients();

  /// The next reduction includes the parameters that require a gradient now, even if they are frozen by then.
  void note_trained();
  /// Takes the gradients from the unsharded parameters, and starts to reduce-scatter them. An earlier reduction must
  /// have finished.
  void start();
  /// Waits for the running reduction, if there is one, adds the averages to the shards' `grad`, and calls the shards'
  /// hooks.
  void finish(const ShardReduction& options);
  /// Waits for the running reduction and discards it, along with all gradients that have not reached the shards.
  void abandon();

  /// Whether there are sums that have yet to be reduced between the replicas.
  bool has_deferred() const { return !deferred_.empty(); }

 private:
  struct Running {
    comm::Work work;
    Tensors grads;  ///< For each parameter. Undefined if it is frozen.
    Tensor uses;    ///< For each, the share of the ranks that have a gradient for it.
  };

  /// Removes and returns the local sum of what the parameter and its holder have. Undefined if neither has a gradient.
  Tensor take_gradient(size_t parameter) const;
  void add_to_shard(size_t parameter, const Tensor& local) const;

  const Tensors& shards_;
  const Tensors& unsharded_;
  Tensors holders_;
  Mesh mesh_;
  GatheredParameters& gathered_;
  std::vector<bool> was_trained_;
  std::optional<Running> running_;
  Tensors deferred_;  ///< The sums that `between_replicas` has held back: the `grads` of `Running`, then its `uses`.
};

}  // namespace detail
}  // namespace pullback::distributed

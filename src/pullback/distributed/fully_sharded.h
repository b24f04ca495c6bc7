// Data parallelism in which each rank keeps only a shard of the parameters, their gradients and the optimizer's state.
#pragma once

#include <functional>

#include "pullback/core/state_dict.h"
#include "pullback/distributed/dtensor.h"
#include "pullback/distributed/gradient_sync.h"

namespace pullback::distributed {

/// A leaf with this rank's rows of a parameter, taken from its own values. The last dim of the mesh shards, and any
/// others replicate. If the parameter is a DTensor, the dims of its mesh come first in the result's.
Tensor shard_parameter(const Tensor& parameter, const Mesh& mesh);

/// The parameters of one part of a model, which are whole only while that part runs forward or backward.
///
///     const auto unit = ShardedUnit::over(block.parameters(), mesh);
///     optim::AdamW optimizer(unit->shards());
///     const Tensor y = unit->run(x, [&] { return Tensors{block(x)}; })[0];
///
/// The model computes with the whole parameters, which stay the same tensors and lose only their memory. The optimizer
/// gets the shards, whose `grad` is the average over the mesh. What is written to a whole parameter is lost when that
/// is released.
class ShardedUnit final : public GradientSync, public std::enable_shared_from_this<ShardedUnit> {
 public:
  /// Takes over a model's parameters, each listed once. If it refuses any, it changes none.
  static std::shared_ptr<ShardedUnit> over(TensorList parameters, const Mesh& mesh);
  /// Makes whole parameters for what `shard_parameter` has returned.
  static std::shared_ptr<ShardedUnit> of_shards(TensorList shards, const Mesh& mesh);

  const Tensors& shards() const { return shards_; }
  const Tensors& wholes() const { return wholes_; }
  /// A model's state with the shards in place of this unit's parameters: what a checkpoint saves, and loads into.
  StateDict with_shards(StateDict state) const;

  Tensors run(TensorList inputs, FunctionRef<Tensors()> forward);
  // The same in two parts. The second must follow the first, also after an exception.
  void before_forward();
  void after_forward(TensorList inputs, TensorList outputs);

  /// While it is off, the parameters also keep their memory.
  bool set_syncing(bool syncing) override { return std::exchange(syncing_, syncing); }
  void set_in_step(bool in_step) override;
  void synchronize() override;

  void gather();
  void release();

  /// Otherwise they stay whole until the backward pass, which saves gathering them again.
  bool release_after_forward = true;
  /// For the bindings: is told when the model starts and stops needing the whole parameters, in either direction.
  std::function<void(bool)> on_use;

 private:
  struct Reduction {
    comm::Work work;
    Tensors grads;
    Tensor uses;  ///< For each, the share of the ranks that have a gradient for it.
    std::vector<size_t> parameters;
  };

  ShardedUnit(TensorList shards, Tensors wholes, Mesh mesh);

  Tensors pieces_of(const Tensor& whole) const;
  void before_backward();
  void after_backward();
  void abandon_backward();
  void distrust_wholes();
  void start_reduction();
  void finish_reduction();
  void set_in_use(bool in_use) const;

  Tensors shards_;
  Tensors wholes_;
  Mesh mesh_;
  Group group_;
  std::optional<std::vector<uint32_t>> gathered_;  ///< While they are whole, the shards' counts of writes then.
  std::optional<Reduction> reduction_;
  std::weak_ptr<void> backward_;  ///< Lives while a backward pass is within this part.
  int calls_in_backward_ = 0;     ///< A part that has run twice may be entered again before it has been left.
  bool syncing_ = true;
  bool in_step_ = false;
  bool has_lent_memory_ = false;  ///< A result has been a view of a parameter, so their memory is never taken.
};

}  // namespace pullback::distributed

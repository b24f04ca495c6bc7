// Data parallelism in which each rank keeps only a shard of the parameters, their gradients and the optimizer's state.
#pragma once

#include <functional>

#include "pullback/autograd/hooks.h"
#include "pullback/core/state_dict.h"
#include "pullback/distributed/parallel/gathered_parameters.h"
#include "pullback/distributed/parallel/gradient_sync.h"
#include "pullback/distributed/parallel/shard_reducer.h"

namespace pullback::distributed {

/// Returns a leaf DTensor with this rank's slice of a parameter along `axis`, copied from this rank's values. The last
/// dim of the mesh shards, and any other dims replicate. If the parameter is already a DTensor, the result's mesh has
/// the dims of the parameter's mesh followed by those of `mesh`.
Tensor shard_parameter(const Tensor& parameter, const Mesh& mesh, int axis = 0);

/// The parameters of one part of a model, which are unsharded only while that part runs forward or backward.
///
///     const auto unit = ShardedUnit::over(block.parameters(), mesh);
///     optim::AdamW optimizer(unit->shards());
///     const Tensor y = unit->run(x, [&] { return Tensors{block(x)}; })[0];
///
/// The model computes with the unsharded parameters. Releasing them frees their memory, but they stay the same tensors.
/// Reading one outside `run` gathers it, so all ranks must do so together. A write to one is copied to the shards, and
/// must be the same on all ranks. The optimizer gets the shards, whose `grad` is the average over the mesh.
///
/// All ranks must make and run the same units in the same order. A backward pass that meets any node of an outermost
/// `run` gathers and reduces for all the runs within it, so the ranks' graphs may differ.
class ShardedUnit final
    : public GradientSync,
      public std::enable_shared_from_this<ShardedUnit>,
      pullback::detail::Pager {
 public:
  /// Shards a model's parameters, each of which must be listed once. If it throws, it has changed none of them.
  /// `axes` has the sharded axis of each; by default it is the first.
  static std::shared_ptr<ShardedUnit> over(TensorList parameters, const Mesh& mesh, MixedPrecision precision = {},
                                           IntList axes = {});
  /// Makes a unit, with new unsharded parameters, from results of `shard_parameter`. Units are numbered in the order in
  /// which they are made. A caller that makes its unit lazily passes a `number` that it got from `reserve_number` at a
  /// point that all ranks share.
  static std::shared_ptr<ShardedUnit> of_shards(TensorList shards, const Mesh& mesh, std::optional<int64_t> number = {},
                                                MixedPrecision precision = {});
  static int64_t reserve_number(const Mesh& mesh);
  ~ShardedUnit() override;

  const Tensors& shards() const { return shards_; }
  const Tensors& unsharded() const { return unsharded_; }
  /// For each parameter, a tensor whose `grad` is what has accumulated in the dtype of the reduction while syncing was
  /// off. To drop such gradients, clear these as well as those of the unsharded parameters.
  const Tensors& gradient_holders() const { return reducer_.holders(); }
  /// Replaces this unit's parameters in a model's state by their shards, which are what a checkpoint saves and loads.
  StateDict with_shards(StateDict state) const;

  /// Runs `forward` with the parameters gathered. `inputs` are needed because even a frozen unit must be gathered for
  /// the backward pass if one of them requires a gradient.
  Tensors run(TensorList inputs, FunctionRef<Tensors()> forward);
  // `run` in two parts. If `before_forward` returns, `after_forward` must follow it, even after an exception.
  void before_forward();
  void after_forward(TensorList inputs);

  /// While syncing is off, the unsharded parameters also keep their memory.
  bool set_syncing(bool syncing) override { return std::exchange(syncing_, syncing); }
  void set_in_step(bool in_step) override;
  void synchronize() override;

  /// Keeps the parameters unsharded until `release`, or until the end of the next forward pass.
  void gather();
  void release();
  /// Starts the next gather in the background. All ranks must call it at the same point.
  ///
  /// Where that hides waiting, a run within an outermost one does so by itself for the unit that came next the last
  /// time, and a backward pass for the unit that it enters next.
  void prefetch();

  /// Whether the model needs the unsharded parameters at this moment.
  bool is_in_use() const { return is_in_use_; }

  /// If this is false, the parameters stay unsharded until the backward pass, which saves gathering them again.
  bool release_after_forward = true;
  ShardReduction reduction;
  /// If there are any, a backward pass prefetches these when it enters this unit, in place of the next one.
  std::vector<std::weak_ptr<ShardedUnit>> backward_prefetches;
  /// For the bindings: called with true when the model starts needing the unsharded parameters and with false when it
  /// stops, in both the forward and the backward pass.
  std::function<void(bool)> on_use;

 private:
  class OutermostRun;
  class TouchedUnits;

  /// A pipeline's step gathers the parameters at its first forward pass, and keeps them to its end.
  enum class Step : uint8_t { outside, before_gather, gathered };

  /// Everything that can need the unsharded parameters.
  struct Users {
    int forward_runs = 0;   ///< The runs that have begun and not ended.
    int backward_runs = 0;  ///< The runs that a backward pass has entered and not left.
    bool is_held = false;   ///< The user has called `gather`.
    Step step = Step::outside;

    bool is_running() const { return forward_runs > 0 || backward_runs > 0; }
    bool need_parameters() const { return is_running() || is_held || step == Step::gathered; }
    bool allow_release() const { return !is_running() && !is_held && step == Step::outside; }
  };

  /// What backward passes have left to do. A pass that fails resets all of it.
  struct BackwardState {
    int expected_runs = 0;       ///< The runs that the pass has announced and not left.
    bool has_unreduced = false;  ///< The unsharded parameters may have gradients on some rank.
    /// The pass creates a graph, so a later pass will read the unsharded parameters and they are not released.
    bool creates_graph = false;
  };

  ShardedUnit(TensorList shards, Tensors unsharded, const Mesh& mesh, int64_t number, MixedPrecision precision);

  void run_resident(FunctionRef<void()> op) override;
  void refresh_for_pointer() override;

  // A backward pass announces each of the unit's runs, and later enters and leaves them, the latest first.
  void expect_backward();
  void enter_backward(ShardedUnit* next);
  void leave_backward(bool accumulates, bool creates_graph);
  void end_pass();
  void abandon_pass();

  void start_reduction();
  void release_if_idle();
  void report_use();

  Tensors shards_;
  Tensors unsharded_;
  std::pair<uint64_t, int64_t> order_;  ///< Orders the units in the same way on every rank.
  detail::GatheredParameters gathered_;
  detail::ShardReducer reducer_;
  std::vector<autograd::HookHandle> hooks_;

  /// The units that have run within its last outermost run, in their order and starting with itself.
  std::vector<std::weak_ptr<ShardedUnit>> last_runs_;
  Users users_;
  BackwardState backward_;
  bool syncing_ = true;
  bool is_in_use_ = false;  ///< What `on_use` was last told.
};

}  // namespace pullback::distributed

// Runs a schedule on this rank's stages.
//
// A pipeline cuts a model into consecutive stages, and a batch into microbatches. `schedule/` says in which order each
// rank runs their passes. The `Executor` makes a `RankRun` for each step, which follows that order, sends activations
// and gradients between the stages (`tensor_message.h`), and runs each backward pass whole or in two halves
// (`backward.h`).
#pragma once

#include <functional>

#include "pullback/core/tensor.h"
#include "pullback/distributed/collectives/group.h"
#include "pullback/distributed/parallel/gradient_sync.h"
#include "pullback/distributed/pipelining/schedule/costs.h"
#include "pullback/distributed/pipelining/schedule/placement.h"

namespace pullback::pipelining {

namespace detail {
class RankRun;
}

struct Stage {
  int index;
  /// Computes the stage from the outputs of the stage before it, whose shapes and dtypes may differ in each call. The
  /// first stage gets no inputs, and finds its data by the microbatch's number. In training, the last stage returns
  /// only that microbatch's loss.
  std::function<Tensors(TensorList inputs, int microbatch)> forward;
  /// The stage's data-parallel wrappers. Their reduction is put off until the end of each step.
  std::vector<distributed::GradientSync*> syncs = {};
  /// A step finds by itself the leaves that its backward passes reach. List here only the weights whose `grad` other
  /// code adds to, so that those additions are scaled too.
  Tensors weights = {};
};

///     Executor pipeline(make_schedule("zb-h1", ranks, 8), {{rank, forward}});
///     const std::vector<Tensors> losses = pipeline.step();
///
/// Every rank of the group must make the same calls with the same schedule.
class Executor {
 public:
  /// Verifies the schedule, and that `stages` are those that it gives to this rank of the group.
  Executor(Schedule schedule, std::vector<Stage> stages, distributed::Group group = distributed::Group::world());

  // Both return the last stage's results for each microbatch, detached, and nothing on the ranks without that stage.

  /// Runs a training step. It adds to each weight's `grad` the gradient of the mean of the losses, or of their sum if
  /// `mean` is false.
  std::vector<Tensors> step(bool mean = true);
  /// The forward passes alone, without gradients.
  std::vector<Tensors> evaluate();

  const Schedule& schedule() const { return schedule_; }

  // The following use the measurements of the latest `step`. They communicate, so all ranks must call them.

  /// When each rank's passes ran.
  Timeline timeline() const;
  Costs measured_costs() const;
  /// Switches to the `automatic_schedule` for the measured costs. `memory_limit` is the number of microbatches whose
  /// activations fit on a rank. Measure with a schedule that splits the backward pass, so that both halves are timed.
  ///
  /// Pipelines whose passes have run collectives together in the last step, as tensor-parallel ones do, must keep the
  /// same order. So they must tune together, and all use the slowest one's times.
  void tune(double memory_limit, Placement placement);

 private:
  std::vector<TimedAction> run_to_end(detail::RankRun& run);
  Costs shared_costs() const;

  Schedule schedule_;
  std::vector<Stage> stages_;
  distributed::Group group_;
  std::vector<TimedAction> times_;
  std::vector<distributed::Group> groups_of_passes_;  ///< Those on which the last step's passes have run collectives.
  bool is_running_ = false;
};

}  // namespace pullback::pipelining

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
  /// Gets the outputs of the stage before it, which may have any shapes and dtypes each time. The first stage gets
  /// none, and finds its data by the microbatch's number. In training, the last returns that microbatch's loss alone.
  std::function<Tensors(TensorList inputs, int microbatch)> forward;
  /// Its data parallelism, which is held back until the end of each step.
  std::vector<distributed::GradientSync*> syncs = {};
  /// A step finds the leaves that its passes reach. List only those whose `grad` other code adds to.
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

  /// Adds to each weight's `grad` the gradient of the losses' mean, or else of their sum.
  std::vector<Tensors> step(bool mean = true);
  /// The forward passes alone, without gradients.
  std::vector<Tensors> evaluate();

  const Schedule& schedule() const { return schedule_; }

  // The following communicate, and are about the latest `step`.

  /// When each rank's passes ran.
  Timeline timeline() const;
  Costs measured_costs() const;
  /// Changes to the automatic schedule for the measured costs. The limit counts the microbatches whose activations fit
  /// on a rank. Measure with a schedule that splits the backward pass.
  void tune(double memory_limit, Placement placement);

 private:
  std::vector<TimedAction> run_to_end(detail::RankRun& run);

  Schedule schedule_;
  std::vector<Stage> stages_;
  distributed::Group group_;
  std::vector<TimedAction> times_;
  bool is_running_ = false;
};

}  // namespace pullback::pipelining

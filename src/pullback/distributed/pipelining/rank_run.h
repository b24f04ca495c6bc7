// Runs one rank's actions for one step of a schedule.
#pragma once

#include <deque>

#include "pullback/distributed/pipelining/backward.h"
#include "pullback/distributed/pipelining/executor.h"
#include "pullback/distributed/pipelining/gradient_scaling.h"
#include "pullback/distributed/pipelining/tensor_message.h"

namespace pullback::pipelining::detail {

class RankRun {
 public:
  /// `scaling` is null in evaluation.
  RankRun(const Schedule& schedule, const std::vector<Stage>& stages, distributed::Group group,
          GradientScaling* scaling);

  /// Returns when each pass ran, not counting the wait for its input.
  std::vector<TimedAction> run();

  /// The last stage's results for each microbatch. Empty on the other ranks.
  std::vector<Tensors> results;

 private:
  /// What a stage keeps for a microbatch between its forward and backward passes.
  struct InFlight {
    Tensors inputs;
    std::optional<StageOutputs> outputs;
    std::optional<autograd::WeightHalf> rest;
  };

  Tensors perform(const Action& action, Tensors given);
  Tensors forward(const Action& action, Tensors inputs);
  Tensors backward(const Action& action, InFlight& flight, TensorList grads);

  /// The number that identifies the message which a pass takes as its input.
  int64_t number_of(int stage, Pass pass, int microbatch) const;
  bool is_remote(std::optional<int> stage) const { return stage && owners_[*stage] != group_.rank(); }
  void post_next_receives();
  Tensors take_input(const Action& action);
  void pass_on(const Action& action, TensorList tensors);

  const Schedule& schedule_;
  const std::vector<Action>& actions_;
  const std::vector<Stage>& stages_;
  distributed::Group group_;
  GradientScaling* scaling_;
  std::vector<int> owners_;
  std::map<std::pair<int, int>, InFlight> in_flight_;
  std::map<int64_t, Tensors> handed_over_;  ///< Messages between this rank's own stages, by number.
  std::deque<IncomingTensors> incoming_;    ///< In the order of the actions that take them.
  size_t expected_ = 0;                     ///< How many actions have had their receives posted.
  std::vector<comm::Work> outgoing_;
};

}  // namespace pullback::pipelining::detail

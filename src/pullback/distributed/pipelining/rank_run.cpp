#include "pullback/distributed/pipelining/rank_run.h"

#include "pullback/autograd/history.h"
#include "pullback/distributed/pipelining/schedule/replay.h"

namespace pullback::pipelining::detail {
namespace {

/// How many receives are posted ahead of their use. Each posted receive costs time whenever MPI is polled.
constexpr size_t kReceivesAhead = 3;

/// Uses the system clock, which is the only one that is comparable between hosts.
double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// Returns an alias of `leaf` that is not itself a leaf, so that a stage may write to its input as it could within an
/// unsplit model.
Tensor writable(const Tensor& leaf) {
  if (!leaf.defined() || !leaf.requires_grad()) return leaf;
  Tensor value = autograd::detail::without_history(leaf);
  autograd::detail::set_history(value, autograd::gradient_edge(leaf));
  return value;
}

}  // namespace

RankRun::RankRun(const Schedule& schedule, const std::vector<Stage>& stages, distributed::Group group,
                 GradientScaling* scaling)
    : schedule_(schedule),
      actions_(schedule.ranks[group.rank()]),
      stages_(stages),
      group_(group),
      scaling_(scaling),
      owners_(schedule.stages) {
  for (int rank = 0; rank < group.size(); ++rank) {
    for (const Action& action : schedule.ranks[rank]) owners_[action.stage] = rank;
  }
  if (owners_.back() == group.rank()) results.resize(schedule.microbatches);
}

std::vector<TimedAction> RankRun::run() {
  std::vector<TimedAction> times;
  for (const Action& action : actions_) {
    post_next_receives();
    Tensors given = take_input(action);
    const double start = wall_seconds();
    const Tensors made = perform(action, std::move(given));
    times.push_back({action, start, wall_seconds()});
    pass_on(action, made);
  }
  for (const comm::Work& work : outgoing_) distributed::wait(work);
  return times;
}

Tensors RankRun::perform(const Action& action, Tensors given) {
  if (action.pass == Pass::forward) return forward(action, std::move(given));
  InFlight flight = std::move(in_flight_.extract({action.stage, action.microbatch}).mapped());
  Tensors made;
  scaling_->run_pass(flight.inputs, [&] { made = backward(action, flight, given); });
  return made;
}

Tensors RankRun::backward(const Action& action, InFlight& flight, TensorList grads) {
  if (action.pass == Pass::weight_half) {
    flight.rest->run();
    return {};
  }
  if (action.pass == Pass::backward) return flight.outputs->backward(grads, flight.inputs);
  // The first stage has no inputs, so this only sets its work aside.
  autograd::InputHalf half = flight.outputs->backward_input(grads, flight.inputs);
  in_flight_[{action.stage, action.microbatch}].rest = std::move(half.rest);
  return std::move(half.grads);
}

Tensors RankRun::forward(const Action& action, Tensors inputs) {
  Tensors values;
  for (const Tensor& input : inputs) values.push_back(writable(input));
  Tensors outputs = std::ranges::find(stages_, action.stage, &Stage::index)->forward(values, action.microbatch);
  const bool is_last = action.stage == schedule_.stages - 1;
  if (is_last) {
    for (const Tensor& output : outputs)
      results[action.microbatch].push_back(output.defined() ? output.detach().clone() : output);
  }
  if (scaling_ == nullptr) return outputs;
  check<ValueError>(!is_last || (outputs.size() == 1 && outputs[0].defined() && outputs[0].sym_numel() == 1),
                    "the last stage of a pipeline must end in a loss, which is one tensor of one element");
  in_flight_[{action.stage, action.microbatch}] = {std::move(inputs), StageOutputs(outputs)};
  return outputs;
}

int64_t RankRun::number_of(int stage, Pass pass, int microbatch) const {
  return (int64_t{microbatch} * schedule_.stages + stage) * 2 + (pass == Pass::forward ? 0 : 1);
}

void RankRun::post_next_receives() {
  while (expected_ < actions_.size() && incoming_.size() < kReceivesAhead) {
    const Action& action = actions_[expected_++];
    if (const std::optional<int> source = source_of(action, schedule_.stages); is_remote(source))
      incoming_.emplace_back(Route{group_, owners_[*source], number_of(action.stage, action.pass, action.microbatch)});
  }
}

Tensors RankRun::take_input(const Action& action) {
  const std::optional<int> source = source_of(action, schedule_.stages);
  if (!source) return {};
  if (!is_remote(source))
    return std::move(handed_over_.extract(number_of(action.stage, action.pass, action.microbatch)).mapped());
  Tensors tensors = incoming_.front().take();
  incoming_.pop_front();
  return tensors;
}

void RankRun::pass_on(const Action& action, TensorList tensors) {
  const int stage = action.stage + (action.pass == Pass::forward ? 1 : -1);
  if (action.pass == Pass::weight_half || stage < 0 || stage == schedule_.stages) return;
  const int64_t number = number_of(stage, action.pass, action.microbatch);
  if (!is_remote(stage)) {
    Tensors& leaves = handed_over_[number];
    for (const Tensor& tensor : tensors)
      leaves.push_back(tensor.defined() ? in_own_memory(tensor).requires_grad_(tensor.requires_grad()) : tensor);
    return;
  }
  // A send that has ended gives up its memory here, or throws if it has failed.
  std::erase_if(outgoing_, [](const comm::Work& work) {
    if (!work.is_completed()) return false;
    work.wait();
    return true;
  });
  outgoing_.push_back(send_tensors({group_, owners_[stage], number}, tensors));
}

}  // namespace pullback::pipelining::detail

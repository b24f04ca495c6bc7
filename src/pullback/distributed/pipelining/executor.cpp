#include "pullback/distributed/pipelining/executor.h"

#include <fmt/format.h>

#include <cstring>
#include <set>

#include "pullback/core/thread_state.h"
#include "pullback/distributed/pipelining/rank_run.h"
#include "pullback/distributed/pipelining/schedule/replay.h"
#include "pullback/distributed/pipelining/schedule/search.h"
#include "pullback/distributed/pipelining/schedule/verify.h"
#include "pullback/ops/creation/full.h"

namespace pullback::pipelining {
namespace {

/// Turns data parallelism off for one scope.
class HeldBack {
 public:
  explicit HeldBack(const std::vector<Stage>& stages) {
    for (const Stage& stage : stages) {
      for (distributed::GradientSync* sync : stage.syncs) {
        all_.push_back(sync);
        sync->set_in_step(true);
        if (sync->set_syncing(false)) syncs_.push_back(sync);
      }
    }
  }
  HeldBack(const HeldBack&) = delete;
  HeldBack& operator=(const HeldBack&) = delete;
  ~HeldBack() {
    for (distributed::GradientSync* sync : syncs_) sync->set_syncing(true);
    for (distributed::GradientSync* sync : all_) sync->set_in_step(false);
  }

  void synchronize() const {
    for (distributed::GradientSync* sync : syncs_) sync->synchronize();
  }

 private:
  std::vector<distributed::GradientSync*> all_;
  std::vector<distributed::GradientSync*> syncs_;  ///< The ones whose syncing was on before.
};

/// Estimates the transfer time, as the shortest gap between the end of a pass on one rank and the start of the pass on
/// another rank that needs its result.
double least_transfer(const Timeline& timeline, int stages) {
  std::map<std::tuple<int, bool, int>, std::pair<const void*, double>> ends;
  for (const auto& rank : timeline) {
    for (const auto& [action, start, end] : rank) {
      if (action.pass != Pass::weight_half)
        ends[{action.stage, action.pass == Pass::forward, action.microbatch}] = {&rank, end};
    }
  }
  std::optional<double> least;
  for (const auto& rank : timeline) {
    for (const auto& [action, start, end] : rank) {
      const std::optional<int> source = source_of(action, stages);
      if (!source) continue;
      const auto [sender, sent] = ends.at({*source, action.pass == Pass::forward, action.microbatch});
      if (sender != &rank) least = std::min(least.value_or(start - sent), start - sent);
    }
  }
  return std::max(least.value_or(0), 0.0);
}

}  // namespace

Executor::Executor(Schedule schedule, std::vector<Stage> stages, distributed::Group group)
    : schedule_(std::move(schedule)), stages_(std::move(stages)), group_(group) {
  verify(schedule_);
  check<ValueError>(group.is_member() && std::ssize(schedule_.ranks) == group.size(),
                    "the schedule is for {} ranks, but this rank's group has {}", schedule_.ranks.size(), group.size());
  std::set<int> wanted;
  std::multiset<int> given;
  for (const Action& action : schedule_.ranks[group.rank()]) wanted.insert(action.stage);
  for (const Stage& stage : stages_) {
    check<ValueError>(stage.forward != nullptr, "pipeline stage {} has no forward function", stage.index);
    check<ValueError>(
        std::ranges::count(stage.syncs, nullptr) == 0, "pipeline stage {} has a null among its syncs", stage.index);
    given.insert(stage.index);
  }
  check<ValueError>(std::ranges::equal(wanted, given), "the schedule gives rank {} the stages [{}], but it has [{}]",
                    group.rank(), fmt::to_string(fmt::join(wanted, ", ")), fmt::to_string(fmt::join(given, ", ")));
}

std::vector<TimedAction> Executor::run_to_end(detail::RankRun& run) {
  check(!is_running_,
        "an earlier step of this pipeline has failed, and left its ranks out of step; end the job and resume it");
  is_running_ = group_.size() > 1;  // A rank that is alone cannot fall out of step.
  std::vector<TimedAction> times = run.run();
  is_running_ = false;
  return times;
}

std::vector<Tensors> Executor::step(bool mean) {
  check(is_grad_enabled(), "a pipeline's training step needs grad mode; without gradients, evaluate it instead");
  check<ValueError>(!is_forward_only(schedule_), "a schedule without backward passes can only evaluate");
  const HeldBack held(stages_);
  Tensors weights;
  for (const Stage& stage : stages_) weights.append(stage.weights.begin(), stage.weights.end());
  detail::GradientScaling scaling(mean ? 1.0 / schedule_.microbatches : 1, weights);
  detail::RankRun run(schedule_, stages_, group_, &scaling);
  using distributed::detail::GroupState;
  std::vector<int64_t> before = GroupState::collectives_by_handle();
  try {
    times_ = run_to_end(run);
  } catch (...) {
    scaling.finish();
    throw;
  }
  scaling.finish();
  const std::vector<int64_t> after = GroupState::collectives_by_handle();
  before.resize(after.size());
  groups_of_passes_.clear();
  for (int64_t handle = 0; handle < std::ssize(after); ++handle) {
    if (after[handle] != before[handle]) groups_of_passes_.emplace_back(GroupState::with_handle(handle));
  }
  held.synchronize();
  return std::move(run.results);
}

std::vector<Tensors> Executor::evaluate() {
  const NoGrad no_grad;
  const Schedule forward = forward_only(schedule_);
  detail::RankRun run(forward, stages_, group_, nullptr);
  run_to_end(run);
  return std::move(run.results);
}

Timeline Executor::timeline() const {
  check(!times_.empty(), "the pipeline has not taken a step yet");
  const std::string_view mine(reinterpret_cast<const char*>(times_.data()), times_.size() * sizeof(TimedAction));
  Timeline timeline;
  for (const std::string& bytes : distributed::all_gather_bytes(mine, group_))
    std::memcpy(timeline.emplace_back(bytes.size() / sizeof(TimedAction)).data(), bytes.data(), bytes.size());
  return timeline;
}

Costs Executor::measured_costs() const {
  const Timeline measured = timeline();
  return costs_from(measured, least_transfer(measured, schedule_.stages));
}

Costs Executor::shared_costs() const {
  Costs costs = measured_costs();
  std::vector<double*> times{&costs.transfer};
  for (StageCosts& stage : costs.stages)
    times.insert(times.end(), {&stage.forward, &stage.input_half, &stage.weight_half});
  const Tensor slowest = empty({std::ssize(times)}, {.dtype = DType::float64});
  for (size_t i = 0; i < times.size(); ++i) slowest.data<double>()[i] = *times[i];
  // Each rank may link the pipelines along other dims of a mesh, so the maximum may need a round for each to reach all.
  for (int round = 0; round < group_.size(); ++round) {
    for (const distributed::Group group : groups_of_passes_) all_reduce(slowest, distributed::ReduceOp::max, group);
    all_reduce(slowest, distributed::ReduceOp::max, group_);
  }
  for (size_t i = 0; i < times.size(); ++i) *times[i] = slowest.data<double>()[i];
  return costs;
}

void Executor::tune(double memory_limit, Placement placement) {
  for (int stage = 0; stage < schedule_.stages; ++stage) {
    check<ValueError>(schedule_.rank_of(stage) == detail::rank_of(stage, placement, group_.size()),
                      "that placement would move stage {} to another rank", stage);
  }
  schedule_ = automatic_schedule(group_.size(), schedule_.microbatches, shared_costs(), memory_limit, placement);
}

}  // namespace pullback::pipelining

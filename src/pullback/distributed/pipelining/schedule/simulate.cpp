#include "pullback/distributed/pipelining/schedule/simulate.h"

#include <algorithm>

#include "pullback/distributed/pipelining/schedule/replay.h"
#include "pullback/distributed/pipelining/schedule/verify.h"

namespace pullback::pipelining {
namespace {

Timeline timeline_of(const Schedule& schedule, const Costs& costs) {
  // A microbatch is in one place at a time, so its latest pass is the one that its next waits for.
  struct Latest {
    int rank = -1;
    double end = 0;
  };
  std::vector<Latest> latest(schedule.microbatches);
  Timeline timeline(schedule.ranks.size());
  for (size_t rank = 0; rank < timeline.size(); ++rank) timeline[rank].reserve(schedule.ranks[rank].size());

  replay(schedule, [&](int rank, const Action& action) {
    Latest& source = latest[action.microbatch];
    double start = timeline[rank].empty() ? 0 : timeline[rank].back().end;
    if (source_of(action, schedule.stages) && source.rank != rank) start = std::max(start, source.end + costs.transfer);
    const double end = start + costs.stages[action.stage].time_of(action.pass);
    timeline[rank].push_back({action, start, end});
    if (action.pass != Pass::weight_half) source = {rank, end};
  });
  return timeline;
}

double memory_change(const StageCosts& stage, Pass pass) {
  if (pass == Pass::forward) return stage.memory_after_forward;
  if (pass == Pass::backward) return -stage.memory_after_forward;
  return pass == Pass::input_half ? stage.memory_after_input_half - stage.memory_after_forward
                                  : -stage.memory_after_input_half;
}

}  // namespace

Prediction simulate(const Schedule& schedule, const Costs& costs) {
  verify(schedule);
  detail::check_costs(costs, schedule.stages);
  const bool keeps_activations = !is_forward_only(schedule);

  Prediction prediction{.timeline = timeline_of(schedule, costs)};
  double most_work = 0;
  for (const std::vector<TimedAction>& row : prediction.timeline) {
    double work = 0, memory = 0;
    for (const auto& [action, start, end] : row) {
      work += end - start;
      memory = (keeps_activations ? memory : 0) + memory_change(costs.stages[action.stage], action.pass);
      prediction.peak_memory = std::max(prediction.peak_memory, memory);
    }
    most_work = std::max(most_work, work);
    prediction.step_time = std::max(prediction.step_time, row.back().end);
    prediction.cost = std::max(prediction.cost, row.back().end - row.front().start);
  }
  if (prediction.cost > most_work) prediction.bubble = 1 - most_work / prediction.cost;
  return prediction;
}

}  // namespace pullback::pipelining

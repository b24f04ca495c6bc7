#include "pullback/distributed/pipelining/schedule/greedy.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <optional>
#include <queue>

#include "pullback/distributed/pipelining/schedule/simulate.h"

namespace pullback::pipelining {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

/// A forward pass is charged for the most that its microbatch will hold, so that an input half can always run.
double memory_in_flight(const StageCosts& stage) {
  return std::max(stage.memory_after_forward, stage.memory_after_input_half);
}

class GreedyStep {
 public:
  GreedyStep(const Pipeline& pipeline, const Policy& policy)
      : pipeline_(pipeline),
        policy_(policy),
        stages_(pipeline.stages()),
        ranks_(pipeline.ranks),
        next_passes_(pipeline.microbatches) {
    for (int stage = pipeline.stages(); stage-- > 0;) ranks_[pipeline.rank_of(stage)].stages.push_back(stage);
  }

  Schedule run() {
    wake(0, 0);
    while (!alarms_.empty()) {
      const auto [now, rank] = alarms_.top();
      alarms_.pop();
      if (now != ranks_[rank].alarm) continue;
      ranks_[rank].alarm = kNever;
      take_turn(rank, now);
    }
    Schedule schedule{.stages = pipeline_.stages(), .microbatches = pipeline_.microbatches};
    for (RankState& rank : ranks_) schedule.ranks.push_back(std::move(rank.actions));
    return schedule;
  }

 private:
  /// Each stage takes the microbatches in order, so counts say what it has done.
  struct StageState {
    int forwards = 0;
    int input_halves = 0;
    int weight_halves = 0;
  };

  struct RankState {
    std::vector<int> stages;   ///< The rank's stages, in descending order.
    std::deque<int> deferred;  ///< The stages of the weight halves that are due, oldest first.
    std::vector<Action> actions;
    double free_at = 0;
    double idle = 0;  ///< The idle time since its first pass.
    double alarm = kNever;
  };

  /// What a microbatch is ready for, and from when.
  struct NextPass {
    int stage = 0;
    Pass pass = Pass::forward;
    double arrival = 0;
  };

  void wake(int rank, double time) {
    time = std::max(time, ranks_[rank].free_at);
    if (time >= ranks_[rank].alarm) return;
    ranks_[rank].alarm = time;
    alarms_.emplace(time, rank);
  }

  /// The time at which the input of a stage's next `pass` arrives. It is `kNever` if the pass that sends it has not
  /// started, or the policy forbids another forward pass.
  double arrival(int stage, Pass pass) const {
    const StageState& done = stages_[stage];
    if (pass == Pass::forward && done.forwards - done.input_halves >= policy_.in_flight[stage]) return kNever;
    const int microbatch = pass == Pass::forward ? done.forwards : done.input_halves;
    if (microbatch == pipeline_.microbatches) return kNever;
    const NextPass& next = next_passes_[microbatch];
    return next.stage == stage && next.pass == pass ? next.arrival : kNever;
  }

  /// Whether a forward pass of `stage` fits in memory. Every stage with forward passes to come reserves room for one,
  /// so the oldest microbatch can always proceed.
  bool has_room_for_forward(const RankState& rank, int stage) const {
    double memory = 0;
    for (const int other : rank.stages) {
      const StageState& done = stages_[other];
      const StageCosts& costs = pipeline_.costs.stages[other];
      const double held = (done.forwards + (other == stage) - done.input_halves) * memory_in_flight(costs) +
                          (done.input_halves - done.weight_halves) * costs.memory_after_input_half;
      memory += done.forwards < pipeline_.microbatches ? std::max(held, memory_in_flight(costs)) : held;
    }
    return is_within(memory, pipeline_.memory_limit);
  }

  void take_turn(int index, double now) {
    const RankState& rank = ranks_[index];
    const bool has_deferred = !rank.deferred.empty();
    double next_arrival = kNever;
    for (const bool forward : {policy_.forward_first, !policy_.forward_first}) {
      const Pass pass = forward ? Pass::forward : Pass::input_half;
      for (const int stage : rank.stages) {
        const double time = arrival(stage, pass);
        if (time > now) {
          next_arrival = std::min(next_arrival, time);
        } else if (!forward || has_room_for_forward(rank, stage)) {
          return start(index, stage, pass, now);
        } else if (has_deferred) {
          return start(index, rank.deferred.front(), Pass::weight_half, now);
        }
      }
    }
    if (has_deferred && should_fill(rank, next_arrival - rank.free_at)) {
      start(index, rank.deferred.front(), Pass::weight_half, now);
    } else {
      wake(index, next_arrival);
    }
  }

  bool should_fill(const RankState& rank, double gap) const {
    return gap >= policy_.least_gap * pipeline_.costs.stages[rank.deferred.front()].weight_half ||
           (policy_.level_idle_time && rank.idle + gap > longest_idle_);
  }

  void start(int index, int stage, Pass pass, double now) {
    RankState& rank = ranks_[index];
    if (!rank.actions.empty()) rank.idle += now - rank.free_at;
    longest_idle_ = std::max(longest_idle_, rank.idle);
    rank.free_at = now + pipeline_.costs.stages[stage].time_of(pass);
    wake(index, rank.free_at);

    StageState& done = stages_[stage];
    if (pass == Pass::weight_half) {
      rank.actions.push_back({stage, pass, done.weight_halves++});
      rank.deferred.pop_front();
    } else if (pass == Pass::input_half) {
      rank.actions.push_back({stage, pass, done.input_halves++});
      rank.deferred.push_back(stage);
      if (stage > 0) send(index, stage - 1, Pass::input_half);
    } else {
      rank.actions.push_back({stage, pass, done.forwards++});
      if (stage + 1 < pipeline_.stages()) {
        send(index, stage + 1, Pass::forward);
      } else {
        send(index, stage, Pass::input_half);
      }
    }
  }

  /// Hands the microbatch of a rank's latest pass on.
  void send(int from, int stage, Pass pass) {
    const int to = pipeline_.rank_of(stage);
    const double time = ranks_[from].free_at + (to == from ? 0 : pipeline_.costs.transfer);
    next_passes_[ranks_[from].actions.back().microbatch] = {stage, pass, time};
    wake(to, time);
  }

  using Alarm = std::pair<double, int>;

  const Pipeline& pipeline_;
  const Policy& policy_;
  std::vector<StageState> stages_;
  std::vector<RankState> ranks_;
  std::vector<NextPass> next_passes_;
  std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms_;
  double longest_idle_ = 0;
};

}  // namespace

double least_greedy_memory(const Pipeline& pipeline) {
  std::vector<double> memory(pipeline.ranks);
  for (int stage = 0; stage < pipeline.stages(); ++stage)
    memory[pipeline.rank_of(stage)] += memory_in_flight(pipeline.costs.stages[stage]);
  return std::ranges::max(memory);
}

Schedule greedy_schedule(const Pipeline& pipeline, const Policy& policy) { return GreedyStep(pipeline, policy).run(); }

}  // namespace pullback::pipelining

#include "pullback/distributed/pipelining/schedule/search.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <tuple>

#include "pullback/base/error.h"
#include "pullback/distributed/pipelining/schedule/builtin.h"
#include "pullback/distributed/pipelining/schedule/greedy.h"

namespace pullback::pipelining {
namespace {

/// The search stops when it has tried this many policies, or done this much work. A policy's work is its forward
/// passes, times the stages among which a rank chooses each.
constexpr int64_t kMostTrials = 1000;
constexpr int64_t kMostTrialWork = 1 << 21;

/// Keeps the best of the schedules that are entered.
class BestSchedule {
 public:
  explicit BestSchedule(const Pipeline& pipeline) : pipeline_(pipeline) {}

  /// Enters a baseline schedule, if it fits in memory. The winner must not be slower than any baseline.
  void add_baseline(Schedule schedule) {
    const Prediction prediction = simulate(schedule, pipeline_.costs);
    if (!is_within(prediction.peak_memory, pipeline_.memory_limit)) return;
    bar_ = {std::min(bar_.step_time, prediction.step_time), std::min(bar_.cost, prediction.cost)};
    keep_if_best(std::move(schedule), {prediction.step_time, prediction.cost});
  }

  /// Enters the policy's schedule, and returns its score: the lower the better.
  double enter(const Policy& policy) {
    Schedule schedule = greedy_schedule(pipeline_, policy);
    const Prediction prediction = simulate(schedule, pipeline_.costs);
    const Times times{prediction.step_time, prediction.cost};
    keep_if_best(std::move(schedule), times);
    return times.score();
  }

  Schedule winner() && { return std::move(best_); }

 private:
  struct Times {
    double step_time = INFINITY;
    double cost = INFINITY;

    double score() const { return step_time + cost; }
  };

  void keep_if_best(Schedule schedule, Times times) {
    const auto standing = [&](Times of) {
      return std::tuple(!is_within(of.step_time, bar_.step_time), !is_within(of.cost, bar_.cost), of.score());
    };
    if (standing(times) >= standing(best_times_)) return;
    best_ = std::move(schedule);
    best_times_ = times;
  }

  const Pipeline& pipeline_;
  Times bar_;  ///< The least step time and the least cost among the baselines.
  Times best_times_;
  Schedule best_;
};

/// No schedule needs less memory than this one.
Schedule one_at_a_time(const Pipeline& pipeline) {
  Schedule schedule{pipeline.stages(), pipeline.microbatches, std::vector<std::vector<Action>>(pipeline.ranks)};
  for (int microbatch = 0; microbatch < pipeline.microbatches; ++microbatch) {
    const auto add = [&](int stage, Pass pass) {
      schedule.ranks[pipeline.rank_of(stage)].push_back({stage, pass, microbatch});
    };
    for (int stage = 0; stage < pipeline.stages(); ++stage) add(stage, Pass::forward);
    for (int stage = pipeline.stages(); stage-- > 0;) add(stage, Pass::backward);
  }
  return schedule;
}

/// Sums `field` over each rank's stages, and returns the largest sum.
double largest_rank_sum(const Pipeline& pipeline, double StageCosts::* field) {
  std::vector<double> sums(pipeline.ranks);
  for (int stage = 0; stage < pipeline.stages(); ++stage)
    sums[pipeline.rank_of(stage)] += pipeline.costs.stages[stage].*field;
  return std::ranges::max(sums);
}

/// For each stage, the least time from the end of a forward pass until its gradient is back.
std::vector<double> round_trips(const Pipeline& pipeline) {
  std::vector<double> trips(pipeline.stages());
  for (int stage = pipeline.stages() - 1; stage > 0; --stage) {
    const StageCosts& costs = pipeline.costs.stages[stage];
    const bool crosses = pipeline.rank_of(stage) != pipeline.rank_of(stage - 1);
    trips[stage - 1] = trips[stage] + costs.forward + costs.input_half + (crosses ? 2 * pipeline.costs.transfer : 0);
  }
  return trips;
}

/// Policies that keep microbatches in flight in proportion to each stage's round trip, the most promising first.
std::vector<Policy> starting_policies(const Pipeline& pipeline) {
  const std::vector<double> trips = round_trips(pipeline);
  // The microbatches that the first stage can start while it waits for a gradient, by time and by memory. `fmin`
  // ignores the NaN that costs of 0 give.
  const double by_time = trips[0] / largest_rank_sum(pipeline, &StageCosts::forward);
  const double by_memory = pipeline.memory_limit / pipeline.costs.stages[0].memory_after_forward - 1;
  const double depth = std::fmin(std::fmin(by_time, by_memory), kMostForwardPasses);

  std::vector<Policy> policies;
  for (const double scale : {1.0, 0.75, 1.5, 0.5}) {
    for (const double rounding : {0.0, 0.5, 1.0}) {
      std::vector<int> in_flight(trips.size(), 1);
      for (size_t stage = 0; stage < trips.size() && trips[stage] > 0; ++stage) {
        in_flight[stage] += static_cast<int>(scale * depth * trips[stage] / trips[0] + rounding);
      }
      for (const bool forward_first : {true, false}) {
        policies.push_back({in_flight, forward_first, 1, true});
        policies.push_back({in_flight, forward_first, 1, false});
        policies.push_back({in_flight, forward_first, 0, false});
      }
    }
  }
  return policies;
}

/// Changes one choice, or lets a run of stages keep one microbatch more or fewer in flight.
Policy neighbour_of(Policy policy, std::mt19937& random) {
  switch (random() % 8) {
    case 0: policy.forward_first = !policy.forward_first; break;
    case 1: policy.level_idle_time = !policy.level_idle_time; break;
    case 2: policy.least_gap = static_cast<double>(random() % 9) / 8; break;
    default: {
      const size_t first = random() % policy.in_flight.size();
      const size_t count = random() % 2 == 0 ? 1 : 1 + random() % (policy.in_flight.size() - first);
      const int change = random() % 2 == 0 ? 1 : -1;
      for (int& most : std::span(policy.in_flight).subspan(first, count)) most = std::max(1, most + change);
    }
  }
  return policy;
}

/// Tries the starting policies, and then hill-climbs from the best. Ties are accepted, because most single changes have
/// no effect.
void try_policies(const Pipeline& pipeline, BestSchedule& contest) {
  const int64_t work = int64_t{pipeline.stages()} * pipeline.microbatches * (pipeline.stages() / pipeline.ranks);
  const int64_t trials = std::clamp<int64_t>(kMostTrialWork / work, 1, kMostTrials);
  const std::vector<Policy> starts = starting_policies(pipeline);
  std::mt19937 random;
  Policy best = starts[0];
  double best_score = INFINITY;
  for (int trial = 0; trial < trials; ++trial) {
    Policy policy = trial < std::ssize(starts) ? starts[trial] : neighbour_of(best, random);
    const double score = contest.enter(policy);
    if (score > best_score) continue;
    best = std::move(policy);
    best_score = score;
  }
}

}  // namespace

Schedule automatic_schedule(int ranks, int microbatches, const Costs& costs, double memory_limit, Placement placement) {
  check_size(ranks, std::ssize(costs.stages), microbatches);
  const Pipeline pipeline{ranks, microbatches, placement, costs, memory_limit};
  detail::check_placement(placement, ranks, pipeline.stages());
  detail::check_costs(costs, pipeline.stages());
  const double least_memory = largest_rank_sum(pipeline, &StageCosts::memory_after_forward);
  check<ValueError>(
      is_within(least_memory, memory_limit),
      "schedule: nothing fits a memory limit of {:g}, as a single microbatch needs {:g}", memory_limit, least_memory);

  BestSchedule contest(pipeline);
  for (const std::string_view name : schedule_names()) {
    // With one stage for each rank, looping them changes nothing.
    const bool comparable =
        pipeline.stages() == ranks ? placement_of(name) != Placement::v : placement_of(name) == placement;
    if (comparable) contest.add_baseline(make_schedule(name, ranks, microbatches, pipeline.stages() / ranks));
  }
  if (is_within(least_greedy_memory(pipeline), memory_limit)) {
    try_policies(pipeline, contest);
  } else {
    contest.add_baseline(one_at_a_time(pipeline));
  }
  return std::move(contest).winner();
}

}  // namespace pullback::pipelining

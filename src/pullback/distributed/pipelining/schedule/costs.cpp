#include "pullback/distributed/pipelining/schedule/costs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "pullback/base/error.h"

namespace pullback::pipelining {
namespace {

/// 0 if there are no values.
double median_of(std::vector<double>& values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

double StageCosts::time_of(Pass pass) const {
  if (pass == Pass::forward) return forward;
  if (pass == Pass::backward) return input_half + weight_half;
  return pass == Pass::input_half ? input_half : weight_half;
}

void detail::check_costs(const Costs& costs, int stages) {
  const auto is_cost = [](double value) { return std::isfinite(value) && value >= 0; };
  check<ValueError>(std::ssize(costs.stages) == stages, "schedule: there are {} stages, but costs for {}", stages,
                    costs.stages.size());
  check<ValueError>(
      is_cost(costs.transfer), "schedule: the transfer time must be finite and at least 0, not {}", costs.transfer);
  for (int stage = 0; stage < stages; ++stage) {
    const StageCosts& of = costs.stages[stage];
    for (const double value :
         {of.forward, of.input_half, of.weight_half, of.memory_after_forward, of.memory_after_input_half}) {
      check<ValueError>(
          is_cost(value), "schedule: the costs of stage {} must be finite and at least 0, not {}", stage, value);
    }
  }
}

Costs uniform_costs(int ranks, int stages, const StageCosts& per_rank, double transfer) {
  check_size(ranks, stages, 1);
  const double share = static_cast<double>(ranks) / stages;
  const StageCosts each{share * per_rank.forward, share * per_rank.input_half, share * per_rank.weight_half,
                        share * per_rank.memory_after_forward, share * per_rank.memory_after_input_half};
  return {std::vector(stages, each), transfer};
}

Costs costs_from(const Timeline& measured, double transfer) {
  std::vector<std::array<std::vector<double>, detail::kPassLetters.size()>> times;  // By stage and pass.
  for (const std::vector<TimedAction>& row : measured) {
    for (const auto& [action, start, end] : row) {
      check<ValueError>(action.stage >= 0 && action.stage < kMostStages && end >= start,
                        "schedule: {} from {} to {} is not a measurement", action, start, end);
      if (action.stage >= std::ssize(times)) times.resize(action.stage + 1);
      times[action.stage][static_cast<size_t>(action.pass)].push_back(end - start);
    }
  }
  Costs costs = uniform_costs(static_cast<int>(measured.size()), static_cast<int>(times.size()), {}, transfer);
  for (size_t stage = 0; stage < times.size(); ++stage) {
    auto& [forwards, backwards, input_halves, weight_halves] = times[stage];
    check<ValueError>(!forwards.empty(), "schedule: no forward pass of stage {} was measured", stage);
    const bool split = !weight_halves.empty();
    costs.stages[stage].forward = median_of(forwards);
    costs.stages[stage].input_half = split ? median_of(input_halves) : median_of(backwards) / 2;
    costs.stages[stage].weight_half = split ? median_of(weight_halves) : median_of(backwards) / 2;
  }
  return costs;
}

}  // namespace pullback::pipelining

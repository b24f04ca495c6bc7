// `pullback schedule`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pullback/distributed/pipelining/costs.h"

namespace pullback::apps {

struct ScheduleRequest {
  std::optional<int> ranks;         ///< By default those of `csv`, or 4.
  std::optional<int> microbatches;  ///< By default those of `csv`, or twice the ranks.
  int looped_stages_per_rank = 2;
  pipelining::StageCosts per_rank;
  double transfer = 0;
  std::optional<double> memory_limit;  ///< By default the ranks, which is what 1F1B needs.
  std::filesystem::path csv;
  std::string chosen;  ///< The schedule to draw and save. If empty, that of `csv`, or the fastest that fits.
  std::filesystem::path svg;
  std::filesystem::path save_csv;
};

/// What `chosen` may be: the built-in schedules, and an automatic one for each placement.
std::vector<std::string> comparable_schedules();

void run_schedule(const ScheduleRequest& request);

}  // namespace pullback::apps

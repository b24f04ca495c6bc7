// The schedule folder is `pullback schedule`.
//
// The command builds each pipeline schedule for the same ranks and costs, times it in the library's simulator, and
// prints a table. It runs no model and starts no ranks, so it can compare pipelines far larger than the machine. Of the
// program's other folders it uses only report.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pullback/pullback.h"

namespace pullback::apps {

struct ScheduleRequest {
  std::optional<int> ranks;         ///< By default as in `csv`, or 4.
  std::optional<int> microbatches;  ///< By default as in `csv`, or twice the ranks.
  int looped_stages_per_rank = 2;
  pipelining::StageCosts per_rank;
  double transfer = 0;
  std::optional<double> memory_limit;  ///< By default the number of ranks, which is what 1F1B needs.
  std::filesystem::path csv;
  std::string chosen;  ///< The schedule to draw and save. If empty, that of `csv`, or the fastest that fits.
  std::filesystem::path svg;
  std::filesystem::path save_csv;
};

/// What `chosen` may be: the built-in schedules, and an automatic one for each placement.
std::vector<std::string> comparable_schedules();

void run_schedule(const ScheduleRequest& request);

}  // namespace pullback::apps

// How a run is spread over ranks. These choices do not change what is computed, so they may differ on --resume.
#pragma once

#include <filesystem>
#include <string>

#include "apps/models/model_config.h"
#include "apps/run/settings.h"
#include "pullback/pullback.h"

namespace pullback::apps {

inline constexpr std::string_view kAutomaticSchedule = "auto";

struct Parallelism {
  int data = 1;
  int tensor = 1;
  int pipeline = 1;
  bool shard = false;
  std::string schedule = "1f1b";    ///< A built-in one, the automatic one, or a CSV file.
  std::optional<int> microbatches;  ///< By default one without a pipeline, and else two for each of its ranks.
  std::filesystem::path timeline;   ///< Where the last step is drawn, without the extension.

  int64_t ranks() const { return int64_t{data} * tensor * pipeline; }
  /// The number of pieces that `shard` cuts each weight into.
  int shards() const { return shard ? data : 1; }

  /// The flags that ask for this parallelism, each with a space before it.
  std::string flags() const;

  /// The schedule with which the run starts.
  pipelining::Schedule first_schedule(const TrainSettings& settings) const;

  /// Throws if the model or the batch cannot be divided among the ranks in this way.
  void check_fits(const ModelConfig& config, const TrainSettings& settings) const;
};

/// Rank 0 is the main rank: it alone writes to the run's folder and to the terminal.
inline bool is_main_rank() { return distributed::Group::world().rank() == 0; }

}  // namespace pullback::apps

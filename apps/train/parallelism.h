// How a run is spread over ranks. None of it changes what is computed, so a run may resume under another.
#pragma once

#include <filesystem>
#include <string>

#include "apps/gpt2/config.h"
#include "apps/train/settings.h"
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

  /// What asks for it again, with a space before each flag.
  std::string flags() const;

  /// The schedule with which the run starts.
  pipelining::Schedule first_schedule(const TrainSettings& settings) const;

  /// Throws if the model or the batch cannot be cut so.
  void check_fits(const Gpt2Config& config, const TrainSettings& settings) const;
};

/// The rank that owns the run's folder and the terminal.
inline bool is_lead() { return distributed::Group::world().rank() == 0; }

}  // namespace pullback::apps

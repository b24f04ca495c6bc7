// Gathers everything that a run needs from the flags and the --out folder, and checks it before anything is written.
#pragma once

#include <cstdint>
#include <optional>

#include "apps/models/model_folder.h"
#include "apps/run/run_folder.h"
#include "apps/run/run_record.h"
#include "apps/train/batches.h"
#include "apps/train/command.h"

namespace pullback::apps {

struct PreparedRun {
  RunRecord record;
  TrainSettings settings;
  ModelDescription description;
  std::unique_ptr<Batches> batches;
  std::vector<Token> sample_prompt;   ///< What the sample at the end of the run continues.
  std::optional<int64_t> checkpoint;  ///< The step after which the run resumes, if it does.
};

/// The record of a new run, or that of the run which has `started` with the flags of a --resume applied.
RunRecord requested_record(const TrainRequest& request, const std::optional<RunRecord>& started);

/// `free_memory` is the `free_memory_per_rank`, which only the main rank needs.
PreparedRun prepare_run(const TrainRequest& request, const RunFolder& folder, double free_memory = 0);

/// Prints each example of --data as the model will see it.
void show_data(const TrainRequest& request);

}  // namespace pullback::apps

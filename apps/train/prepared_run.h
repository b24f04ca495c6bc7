// Gathers everything that a run needs from the flags and the --out folder, and checks it before anything is written.
#pragma once

#include <cstdint>
#include <optional>

#include "apps/data/corpus.h"
#include "apps/models/gpt2/model_folder.h"
#include "apps/run/run_folder.h"
#include "apps/run/run_record.h"
#include "apps/train/command.h"

namespace pullback::apps {

struct PreparedRun {
  RunRecord record;
  TrainSettings settings;
  ModelDescription description;
  Corpus corpus;
  std::optional<int64_t> checkpoint;  ///< The step after which the run resumes, if it does.
};

PreparedRun prepare_run(const TrainRequest& request, const RunFolder& folder);

}  // namespace pullback::apps

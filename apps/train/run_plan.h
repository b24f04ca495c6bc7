// From a request and what its folder holds to everything that a run needs, checked before anything is written.
#pragma once

#include <cstdint>
#include <optional>

#include "apps/gpt2/model_folder.h"
#include "apps/train/command.h"
#include "apps/train/corpus.h"
#include "apps/train/run_folder.h"
#include "apps/train/run_record.h"

namespace pullback::apps {

struct RunPlan {
  RunRecord record;
  TrainSettings settings;
  ModelDescription description;
  Corpus corpus;
  std::optional<int64_t> checkpoint;  ///< The step from which the run resumes.
};

RunPlan plan_run(const TrainRequest& request, const RunFolder& folder);

}  // namespace pullback::apps

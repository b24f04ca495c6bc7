// The order of a run: steps, validations, reports and checkpoints.
#pragma once

#include <cstdint>
#include <optional>

#include "apps/run/run_folder.h"
#include "apps/train/trainer.h"

namespace pullback::apps {

struct RunOutcome {
  int64_t step;
  int signal;                             ///< The signal that stopped the run early, or 0.
  std::optional<double> validation_loss;  ///< Present if the run is complete, and has held-out data.
};

struct RunStart {
  std::optional<int64_t> checkpoint;  ///< The step that the trainer was restored to, if any.
  bool pretrained;                    ///< Whether the loss before the first step is worth measuring.
};

/// Trains until the last step or a signal, and then leaves a checkpoint. An error says which checkpoint remains.
RunOutcome train_until_done(Trainer& trainer, const TrainSettings& settings, RunFolder& folder, const RunStart& start);

}  // namespace pullback::apps

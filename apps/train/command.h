// The train folder is `pullback train`.
//
// A `TrainRequest` holds the flags. `prepare_run` checks it against the --out folder and reads the inputs, before
// anything is written. A `Trainer` then computes steps and validations on this rank's `ModelPartition`, and
// training_loop.h decides when to validate, report and save. `Parallelism` says how the work is spread, and launcher.h
// starts the ranks. A run on one rank is a pipeline of one stage, so every combination of flags takes the same code.
// Only the main rank writes files or prints. The folder may use every other folder of the program.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "apps/train/parallelism.h"

namespace pullback::apps {

/// The command's flags. A field is empty if its flag was not given.
struct TrainRequest {
  std::vector<std::filesystem::path> text_files;
  std::optional<std::string> encoding;
  std::filesystem::path init;
  std::filesystem::path out;
  bool resume = false;
  bool overwrite = false;
  std::optional<bool> compile;
  std::optional<bool> bf16;
  SettingValues settings;
  Parallelism parallelism;
};

/// Returns 0 once the run is complete, or the signal that stopped it once its checkpoint is saved.
int run_train(const TrainRequest& request);

}  // namespace pullback::apps

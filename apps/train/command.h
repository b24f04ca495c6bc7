// `pullback train`.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "apps/train/parallelism.h"

namespace pullback::apps {

/// The command's flags. What was not given is empty.
struct TrainRequest {
  std::vector<std::filesystem::path> text_files;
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

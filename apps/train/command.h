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

#include "apps/run/needs.h"
#include "apps/train/parallelism.h"

namespace pullback::apps {

/// The flags for the job that runs the ranks.
struct JobFlags {
  std::vector<std::string> hosts;
  int max_restarts = 0;
  std::optional<double> timeout;           ///< For a collective, in seconds.
  std::optional<std::string> earlier_run;  ///< The launcher gives it to its ranks: see launcher.cpp.
  std::string python;                      ///< The interpreter that has rendered the examples, if any.
};

/// The command's flags. A field is empty if its flag was not given.
struct TrainRequest {
  std::vector<std::filesystem::path> text_files;
  std::optional<std::string> encoding;
  std::filesystem::path data;
  std::filesystem::path eval_data;
  std::filesystem::path template_file;
  bool show_data = false;
  std::filesystem::path init;  ///< As it was typed, so perhaps a name on the hub.
  std::vector<std::string> lora_layers;
  std::optional<Packing> packing;
  std::optional<double> memory;  ///< In bytes.
  std::filesystem::path out;
  bool resume = false;
  bool overwrite = false;
  std::optional<bool> compile;
  std::optional<bool> bf16;
  SettingValues settings;
  Parallelism parallelism;
  JobFlags job;

  // What the installed command has prepared, as `needs_of` asked.
  std::filesystem::path fetched_model;
  std::vector<std::filesystem::path> rendered;  ///< One for each file of examples.
};

/// --out, or the default for this request.
std::filesystem::path folder_of(const TrainRequest& request);

/// What the installed command must fetch and render before it starts the run.
Needs needs_of(const TrainRequest& request);

/// Returns 0 once the run is complete, or the signal that stopped it once its checkpoint is saved.
int run_train(const TrainRequest& request);

}  // namespace pullback::apps

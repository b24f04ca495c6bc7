// The report folder tells the user how a run is going.
//
// Each step makes one `StepRecord`. The `StepLog` in this file appends it to log.jsonl, progress.h shows it on the
// terminal, and loss_curve.h draws all the records. A resumed run reads the log back, so that its curve starts at the
// first step. console.h writes to standard output for every command. The folder uses config, and sees only numbers,
// never a model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "pullback/pullback.h"

namespace pullback::apps {

struct UpdateRecord {
  double loss;
  double learning_rate;
  double gradient_norm;  ///< Before clipping.
  double tokens_per_second;
};

/// Every number must be finite.
struct StepRecord {
  int64_t step;
  std::optional<UpdateRecord> update;  ///< Step 0 has none.
  std::optional<double> validation_loss;
};

/// The records up to `last_step`, without any line that a crash tore. None if there is no such file.
std::vector<StepRecord> read_step_log(const std::filesystem::path& path, int64_t last_step);

class StepLog {
 public:
  /// Replaces the file with one that holds `records`.
  StepLog(const std::filesystem::path& path, std::vector<StepRecord> records);

  void append(const StepRecord& record);
  void sync() { file_.sync(); }
  const std::vector<StepRecord>& records() const { return records_; }

 private:
  std::vector<StepRecord> records_;
  io::File file_;
};

}  // namespace pullback::apps

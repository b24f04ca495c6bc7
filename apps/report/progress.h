// How a run is going: a bar on a terminal, plain lines elsewhere.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "apps/report/step_log.h"

namespace pullback::apps {

struct ProgressStatus {
  int64_t step;
  int64_t steps;
  double loss;
  double tokens_per_second;
  double seconds_left;
  int64_t memory_bytes;  ///< The most that the process has had resident.
};

/// One line, without its ending. Given the `columns` of a terminal, it has a bar if there is room and never wraps.
std::string format_progress(const ProgressStatus& status, std::optional<int> columns);

class Progress {
 public:
  /// The clock starts now, with `step` of the `steps` done.
  Progress(int64_t step, int64_t steps) : first_step_(step), steps_(steps) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the bar's line, so that what follows, even an error, starts on its own.
  ~Progress();

  /// Shows the means since the last time that it showed any, if that is long enough ago.
  void update(int64_t step, const UpdateRecord& record);

  /// Prints a line that stays, above the bar.
  void note(std::string_view line);

 private:
  using Clock = std::chrono::steady_clock;

  int64_t first_step_;
  int64_t steps_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  std::string bar_;
  int64_t pending_steps_ = 0;
  double pending_loss_ = 0;
  double pending_seconds_per_token_ = 0;
};

}  // namespace pullback::apps

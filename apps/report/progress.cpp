#include "apps/report/progress.h"

#include <sys/resource.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "apps/report/console.h"

namespace pullback::apps {
namespace {

constexpr std::string_view kEraseLine = "\r\x1B[K";

int64_t peak_resident_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} << 10;
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

std::string format_progress(const ProgressStatus& status, std::optional<int> columns) {
  std::string figures = fmt::format(
      "step {}/{}  loss {:.4f}  {} tokens/s  {} MiB  {} left", status.step, status.steps, status.loss,
      with_commas(std::llround(status.tokens_per_second)), with_commas(status.memory_bytes >> 20),
      format_duration(status.seconds_left));
  if (!columns) return figures;
  // The bar's width depends on the terminal alone, so that it holds still. Writing to the last column would wrap.
  constexpr int kRoomForFigures = 74;
  const int width = std::min(*columns - kRoomForFigures, 40);
  if (width < 5) return figures.substr(0, *columns - 1);
  const std::string done(width * status.step / status.steps, '=');
  return fmt::format("[{:<{}}] {}", done, width, figures).substr(0, *columns - 1);
}

Progress::~Progress() {
  if (!bar_.empty()) inform("\n");
}

void Progress::update(int64_t step, const UpdateRecord& record) {
  using namespace std::chrono_literals;
  ++pending_steps_;
  pending_loss_ += record.loss;
  pending_seconds_per_token_ += 1 / record.tokens_per_second;

  const auto columns = terminal_width();
  const auto now = Clock::now();
  if (step != first_step_ + 1 && step != steps_ && now - shown_ < (columns ? 200ms : 2s)) return;

  // The time left comes from the clock, so it covers validation and checkpoints too.
  const double seconds_per_step = std::chrono::duration<double>(now - started_).count() / (step - first_step_);
  const std::string line = format_progress(
      {.step = step,
       .steps = steps_,
       .loss = pending_loss_ / pending_steps_,
       .tokens_per_second = pending_steps_ / pending_seconds_per_token_,
       .seconds_left = seconds_per_step * (steps_ - step),
       .memory_bytes = peak_resident_bytes()},
      columns);
  if (columns) bar_ = line;
  inform(columns ? fmt::format("{}{}", kEraseLine, line) : line + '\n');
  shown_ = now;
  pending_steps_ = 0;
  pending_loss_ = pending_seconds_per_token_ = 0;
}

void Progress::note(std::string_view line) {
  inform(fmt::format("{}{}\n{}", bar_.empty() ? "" : kEraseLine, line, bar_));
}

}  // namespace pullback::apps

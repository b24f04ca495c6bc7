#include <gtest/gtest.h>

#include "apps/report/console.h"
#include "apps/report/loss_curve.h"
#include "apps/report/progress.h"
#include "apps/report/step_log.h"
#include "support/scratch_folder.h"

namespace pullback::apps {
namespace {

TEST(Progress, ShowsLossSpeedAndTimeLeft) {
  const ProgressStatus status{
      .step = 50,
      .steps = 100,
      .loss = 1.5,
      .tokens_per_second = 12005,
      .seconds_left = 3725,
      .memory_bytes = int64_t{1200} << 20};
  const std::string figures = "step 50/100  loss 1.5000  12,005 tokens/s  1,200 MiB  1:02:05 left";
  EXPECT_EQ(format_progress(status, std::nullopt), figures);
  EXPECT_EQ(format_progress(status, 84), "[=====     ] " + figures);
  for (int columns = 1; columns < 200; ++columns) EXPECT_LT(std::ssize(format_progress(status, columns)), columns);
}

TEST(StepLog, ResumesWithoutLaterOrTornLines) {
  const ScratchFolder folder;
  {
    StepLog log(folder / "log", {{.step = 0, .validation_loss = 4.25}});
    for (int step = 1; step <= 3; ++step) log.append({.step = step, .update = UpdateRecord{2.5, 0.125, 1, 100}});
    io::File(folder / "log", io::File::Mode::append).write(R"({"step": 1)");
  }
  const StepLog resumed(folder / "log", read_step_log(folder / "log", 1));
  EXPECT_EQ(io::read_file(folder / "log"), R"({"step":0,"validation_loss":4.25}
{"step":1,"loss":2.5,"lr":0.125,"grad_norm":1.0,"tokens_per_second":100.0}
)");
}

TEST(LossCurve, EscapesItsTitle) {
  EXPECT_NE(
      draw_loss_curve({}, 0, "<b>&\x01\uFFFF").find("<title>&lt;b&gt;&amp;\uFFFD\uFFFD</title>"), std::string::npos);
}

TEST(LossCurve, StaysSmallAndFiniteForALongFlatRun) {
  std::vector<StepRecord> records;
  for (int step = 1; step <= 100'000; ++step) records.push_back({.step = step, .update = UpdateRecord{2, 0, 0, 0}});
  const std::string svg = draw_loss_curve(records, 100'000, "flat");
  EXPECT_LT(svg.size(), 10'000);
  EXPECT_EQ(svg.find("nan"), std::string::npos);
}

}  // namespace
}  // namespace pullback::apps

#include "apps/run/settings.h"

#include <gtest/gtest.h>

#include "pullback/pullback.h"
#include "support/error_message.h"

namespace pullback::apps {
namespace {

TEST(Settings, RateRisesLinearlyAndFallsByACosine) {
  const TrainSettings settings = resolve_settings({{"steps", 400}, {"warmup", 100}, {"lr", 1}}, nullptr);
  EXPECT_DOUBLE_EQ(settings.learning_rate(1), 0.01);
  EXPECT_DOUBLE_EQ(settings.learning_rate(100), 1);
  EXPECT_DOUBLE_EQ(settings.learning_rate(200), 0.1 + 0.9 * 0.75);
  EXPECT_DOUBLE_EQ(settings.learning_rate(400), 0.1);
}

TEST(Settings, FineTuningTakesItsSizesFromTheModel) {
  const Gpt2Config pretrained{.context = 32, .width = 30, .heads = 3};
  const TrainSettings settings = resolve_settings({}, &pretrained);
  EXPECT_EQ(settings.width, 30);
  EXPECT_EQ(settings.context, 32);
  EXPECT_TRUE(throws_with<ValueError>("--heads is 5", [&] { resolve_settings({{"heads", 5}}, &pretrained); }));
  EXPECT_TRUE(throws_with<ValueError>("at most 32", [&] { resolve_settings({{"context", 33}}, &pretrained); }));
}

TEST(Settings, OnlyAdjustableOnesMayChangeOnResume) {
  const SettingValues started = {{"lr", 0.5}, {"save-every", 10}};
  EXPECT_EQ(resumed_values(started, {{"lr", 0.5}, {"save-every", 3}}), (SettingValues{{"lr", 0.5}, {"save-every", 3}}));
  EXPECT_TRUE(throws_with<ValueError>("started with 0.5", [&] { resumed_values(started, {{"lr", 1}}); }));
  EXPECT_TRUE(throws_with<ValueError>("started without it", [&] { resumed_values(started, {{"dropout", 0}}); }));
}

}  // namespace
}  // namespace pullback::apps

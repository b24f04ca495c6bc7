#include "apps/run/settings.h"

#include <gtest/gtest.h>

#include "pullback/pullback.h"
#include "support/error_message.h"

namespace pullback::apps {
namespace {

TEST(Settings, RateRisesLinearlyAndFallsByACosine) {
  const TrainSettings settings = resolve_settings({{"steps", 400}, {"warmup", 100}, {"lr", 1}}, {});
  EXPECT_DOUBLE_EQ(settings.learning_rates()(1), 0.01);
  EXPECT_DOUBLE_EQ(settings.learning_rates()(100), 1);
  EXPECT_DOUBLE_EQ(settings.learning_rates()(200), 0.1 + 0.9 * 0.75);
  EXPECT_DOUBLE_EQ(settings.learning_rates()(400), 0.1);
}

TEST(Settings, FineTuningTakesItsSizesFromTheModel) {
  const ModelConfig pretrained{.context = 32, .width = 30, .heads = 3};
  const TrainSettings settings = resolve_settings({}, {&pretrained});
  EXPECT_EQ(settings.width, 30);
  EXPECT_EQ(settings.context, 32);
  EXPECT_TRUE(throws_with<ValueError>("--heads is 5", [&] { resolve_settings({{"heads", 5}}, {&pretrained}); }));
  EXPECT_TRUE(throws_with<ValueError>("at most 32", [&] { resolve_settings({{"context", 33}}, {&pretrained}); }));
}

TEST(Settings, AnAdapterOnExamplesHasDefaultsOfItsOwn) {
  const ModelConfig pretrained{.context = 8192, .width = 30, .heads = 3};
  const TrainSettings settings = resolve_settings({}, {&pretrained, true, true});
  EXPECT_EQ(settings.context, 2048);
  EXPECT_EQ(settings.lr, 2e-4);
  EXPECT_EQ(settings.weight_decay, 0);
  EXPECT_TRUE(
      throws_with<UsageError>("needs an adapter", [&] { resolve_settings({{"dora", 1}}, {&pretrained, true}); }));
  EXPECT_TRUE(throws_with<UsageError>("--data", [&] { resolve_settings({{"epochs", 2}}, {&pretrained}); }));
}

TEST(Settings, OnlyAdjustableOnesMayChangeOnResume) {
  const SettingValues started = {{"lr", 0.5}, {"save-every", 10}};
  EXPECT_EQ(resumed_values(started, {{"lr", 0.5}, {"save-every", 3}}), (SettingValues{{"lr", 0.5}, {"save-every", 3}}));
  EXPECT_TRUE(throws_with<ValueError>("started with 0.5", [&] { resumed_values(started, {{"lr", 1}}); }));
  EXPECT_TRUE(throws_with<ValueError>("started without it", [&] { resumed_values(started, {{"dropout", 0}}); }));
}

}  // namespace
}  // namespace pullback::apps

#include "apps/generate/sampler.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

TEST(Sampler, DrawsFromTheTemperedTopK) {
  // At temperature 1/2 the weights are squared: 1, 16, 4 and 9, of which the first is not among the top three.
  const std::array logits = {std::log(1.0F), std::log(4.0F), std::log(2.0F), std::log(3.0F)};
  Sampler sampler({.temperature = 0.5, .top_k = 3});
  constexpr int kDraws = 20'000;
  std::array<double, 4> shares{};
  for (int i = 0; i < kDraws; ++i) shares.at(sampler(logits)) += 1.0 / kDraws;
  EXPECT_EQ(shares[0], 0);
  EXPECT_NEAR(shares[1], 16.0 / 29, 0.015);
  EXPECT_NEAR(shares[2], 4.0 / 29, 0.015);
}

TEST(Sampler, TakesTheLikeliestAsTheTemperatureVanishes) {
  for (const double temperature : {0.0, 1e-320}) {
    EXPECT_EQ(Sampler({.temperature = temperature})(std::array{1.0F, 3.0F, 2.0F}), 1);
  }
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) { EXPECT_THROW(Sampler({})(std::array{1.0F, NAN}), ValueError); }

}  // namespace
}  // namespace pullback::apps

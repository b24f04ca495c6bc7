#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/random/random.h"

namespace pullback::kernels {
namespace {

/// Philox 4x32-10, one counter at a time.
std::array<uint32_t, 4> plain_philox(std::array<uint32_t, 4> x, uint32_t key0, uint32_t key1) {
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const uint64_t a = uint64_t{0xD2511F53} * x[0];
    const uint64_t b = uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<uint32_t>(b >> 32) ^ x[1] ^ key0, static_cast<uint32_t>(b),
         static_cast<uint32_t>(a >> 32) ^ x[3] ^ key1, static_cast<uint32_t>(a)};
  }
  return x;
}

constexpr RandomKey kTestKey = {0x299F31D0A4093822, 0x0370734413198A2E};

TEST(Random, FollowsPhiloxAndItsPublishedAnswers) {
  using Words = std::array<uint32_t, 4>;
  ASSERT_EQ(plain_philox({}, 0, 0), (Words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  ASSERT_EQ(plain_philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U), (Words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}));
  ASSERT_EQ(plain_philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0xA4093822, 0x299F31D0),
            (Words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));

  std::vector<float> floats(15001);
  std::vector<double> doubles(floats.size() / 2);
  for (uint32_t i = 0; i < floats.size(); ++i) {
    const Words words = plain_philox({i / 4, 0, 0x13198A2E, 0x03707344}, 0xA4093822, 0x299F31D0);
    floats[i] = static_cast<float>(words[i % 4] >> 8) * 0x1p-24F;
    if (i % 2 == 1)
      doubles[i / 2] = static_cast<double>((uint64_t{words[i % 4]} << 32 | words[i % 4 - 1]) >> 11) * 0x1p-53;
  }
  for_each_configuration([&] {
    std::vector<float> drawn_floats(floats.size());
    std::vector<double> drawn_doubles(doubles.size());
    random_uniform(kTestKey, DType::float32, std::ssize(floats), drawn_floats.data());
    random_uniform(kTestKey, DType::float64, std::ssize(doubles), drawn_doubles.data());
    EXPECT_TRUE(drawn_floats == floats);
    EXPECT_TRUE(drawn_doubles == doubles);
  });
}

TEST(Random, NormalHasItsDistributionOnEveryTarget) {
  constexpr int64_t kCount = 40001;
  std::vector<float> first(kCount);
  random_normal(kTestKey, DType::float32, kCount, first.data());
  for (const double x : {-3.0, -1.0, 0.0, 0.5, 2.0}) {
    const double below = std::erfc(-x / std::sqrt(2)) / 2;
    const auto found = std::ranges::count_if(first, [&](float value) { return value < x; });
    EXPECT_NEAR(found, below * kCount, 4 * std::sqrt(kCount * below * (1 - below)));
  }
  for_each_configuration([&] {
    std::vector<float> fewer(kCount / 2);
    random_normal(kTestKey, DType::float32, std::ssize(fewer), fewer.data());
    EXPECT_LE(largest_difference(fewer, first), 2e-6);
  });
}

TEST(Random, RunsHaveTheNumbersOfTheWholeDraw) {
  const auto check_runs = []<class T>(T, const auto& draw) {
    std::vector<T> whole(2000);
    draw(std::ssize(whole), whole.data());
    for (const int64_t length : {1, 33, 512, 545}) {
      RandomRuns runs(length);
      runs.starts = {31, 0, 1025, 64};
      std::vector<T> found(4 * length), expected;
      draw(runs, found.data());
      for (const int64_t start : runs.starts) std::copy_n(whole.begin() + start, length, std::back_inserter(expected));
      EXPECT_EQ(found, expected);
    }
  };
  for_each_configuration([&] {
    check_runs(0.0F, [](const RandomRuns& runs, float* out) { random_normal(kTestKey, DType::float32, runs, out); });
    check_runs(0.0, [](const RandomRuns& runs, double* out) { random_uniform(kTestKey, DType::float64, runs, out); });
    check_runs(0, [](const RandomRuns& runs, int* out) { random_integers(kTestKey, -9, 99, DType::int32, runs, out); });
    check_runs(uint8_t{}, [](const RandomRuns& runs, uint8_t* out) {
      random_bernoulli(kTestKey, 0.5, runs, reinterpret_cast<bool*>(out));
    });
  });
}

TEST(Random, UniformHalvesStayBelowOne) {
  std::vector<BFloat16> values(5000);
  random_uniform(kTestKey, DType::bfloat16, std::ssize(values), values.data());
  EXPECT_EQ(
      static_cast<float>(std::ranges::max(values, {}, [](BFloat16 value) -> float { return value; })), 255.0F / 256);
}

TEST(Random, IntegersCoverAnyRangeEvenly) {
  using Limits = std::numeric_limits<int64_t>;
  Point values(6000);
  random_integers(kTestKey, -1, 2, DType::int64, std::ssize(values), values.data());
  for (const int64_t value : {-1, 0, 1}) EXPECT_NEAR(std::ranges::count(values, value), 2000, 150);
  random_integers(kTestKey, Limits::min(), Limits::max(), DType::int64, std::ssize(values), values.data());
  EXPECT_NEAR(std::ranges::count_if(values, [](int64_t value) { return value < 0; }), 3000, 150);
}

TEST(Random, BernoulliHasItsProbability) {
  std::array<bool, 10000> flags;
  for (const double p : {0.0, 0.1, 1.0}) {
    random_bernoulli(kTestKey, p, flags.size(), flags.data());
    EXPECT_NEAR(std::ranges::count(flags, true), p * 10000, 400 * std::sqrt(p * (1 - p)));
  }
}

}  // namespace
}  // namespace pullback::kernels

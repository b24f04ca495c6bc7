#include "pullback/kernels/batch_norm/batch_norm.h"

#include <gtest/gtest.h>

#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"

namespace pullback::kernels {
namespace {

constexpr double kNormEps = 1e-5;

/// The output, and the gradients of the input, the weight and the bias.
template <class T>
using NormResults = std::array<std::vector<T>, 4>;

struct ChannelNormCase {
  NormResults<double> by_definition() const {
    const auto count = static_cast<double>(input.size()) / static_cast<double>(groups);
    const auto channel = [&](size_t i) { return i / layout.inner % layout.channels; };
    const auto group = [&](size_t i) {
      return (i / (layout.inner * layout.channels * layout.rows) * layout.channels + channel(i)) / layout.group_size;
    };
    const auto group_means = [&](const auto& term) {
      std::vector<double> means(groups);
      for (size_t i = 0; i < input.size(); ++i) means[group(i)] += term(i) / count;
      return means;
    };
    const auto mean = group_means([&](size_t i) { return input[i]; });
    const auto variance = group_means([&](size_t i) { return std::pow(input[i] - mean[group(i)], 2); });
    const auto scale = [&](size_t i) { return 1 / std::sqrt(variance[group(i)] + kNormEps); };
    const auto value = [&](size_t i) { return (input[i] - mean[group(i)]) * scale(i); };
    const auto scaled = [&](size_t i) { return double{grad[i]} * weight[channel(i)]; };
    const auto along_ones = group_means(scaled),
               along_values = group_means([&](size_t i) { return scaled(i) * value(i); });
    NormResults<double> results = {{{}, {}, std::vector<double>(weight.size()), std::vector<double>(weight.size())}};
    for (size_t i = 0; i < input.size(); ++i) {
      results[0].push_back(value(i) * weight[channel(i)] + bias[channel(i)]);
      results[1].push_back((scaled(i) - along_ones[group(i)] - value(i) * along_values[group(i)]) * scale(i));
      results[2][channel(i)] += grad[i] * value(i);
      results[3][channel(i)] += grad[i];
    }
    return results;
  }

  NormResults<float> by_kernels() const {
    NormResults<float> results = {input, input, weight, bias};
    std::vector<float> mean(groups), scale(groups);
    batch_norm<float>(layout, results[0].data(), {mean.data(), scale.data(), nullptr}, input.data(), weight.data(),
                      bias.data(), kNormEps);
    batch_norm_backward<float>(layout, {results[1].data(), results[2].data(), results[3].data()}, grad.data(),
                               input.data(), mean.data(), scale.data(), weight.data());
    return results;
  }

  ChannelLayout layout;
  int64_t groups = layout.samples * layout.channels / layout.group_size;
  std::vector<float> input = uniform_values<float>(layout.samples * layout.rows * layout.channels * layout.inner, 1, 5);
  std::vector<float> grad = uniform_values<float>(std::ssize(input), -1, 1, 2);
  std::vector<float> weight = uniform_values<float>(layout.channels, -1, 1, 3);
  std::vector<float> bias = uniform_values<float>(layout.channels, -1, 1, 4);
};

TEST(BatchNorm, FollowsItsDefinitionWithTheSameBitsOnAnyThreads) {
  for (const ChannelLayout& layout : std::vector<ChannelLayout>{
           {35, 70, 9},
           {5, 9, 1030},
           {70, 131, 1},
           {1, 90, 49, 3, 45},
           {1, 6, 1100, 5, 3},
           {37, 150, 1, 2, 50},
           {33, 6, 1, 9, 2}}) {
    const ChannelNormCase sample{layout};
    const NormResults<double> expected = sample.by_definition();
    const auto terms = static_cast<double>(layout.samples * layout.rows * layout.inner);
    NormResults<float> on_one_thread;
    for_each_configuration([&] {
      const NormResults<float> found = sample.by_kernels();
      if (num_threads() == 1) on_one_thread = found;
      EXPECT_EQ(found, on_one_thread);
      for (size_t i = 0; i < found.size(); ++i)
        EXPECT_LT(largest_difference(found[i], expected[i]), 1e-5 + (i < 2 ? 0 : 1e-7 * terms)) << i;
    });
  }
}

}  // namespace
}  // namespace pullback::kernels

#include "pullback/kernels/convolution/convolution.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/convolution/winograd.h"

namespace pullback::kernels {
namespace {

Convolution three_by_three(int64_t batch, int64_t inputs, int64_t outputs, std::array<int64_t, 2> size,
                           std::array<int64_t, 2> padding, bool channels_last) {
  Convolution p{batch, 1, inputs, outputs, channels_last, 2};
  for (size_t i = 0; i < 2; ++i) p.axes[1 + i] = {size[i], size[i] + 2 * padding[i] - 2, 3, 1, padding[i], 1};
  return p;
}

/// The three operands of a convolution, and what each would be if it were computed from the other two.
struct ConvolutionCase {
  ConvolutionCase(const Convolution& p, bool integers) : problem(p) {
    const ConvolutionAxis &y = p.axes[1], &x = p.axes[2];
    unsigned seed = 0;
    // The integers are never 0, which would be a masked tap.
    const auto draw = [&](int64_t count) {
      std::vector<float> values = uniform_values<float>(count, -4, 4, ++seed);
      for (float& value : values) value = integers ? std::copysign(std::ceil(std::abs(value)), value) : value;
      return values;
    };
    given = {draw(p.batch * p.outputs * y.output * x.output), draw(p.batch * p.inputs * y.input * x.input),
             draw(p.outputs * p.inputs * 9)};
    bias = draw(p.outputs);
    for (size_t i = 0; i < 3; ++i) expected[i].resize(given[i].size());

    const auto at = [&](int64_t outer, int64_t channel, int64_t channels, int64_t pixel, int64_t pixels) {
      return outer * channels * pixels + (p.channels_last ? pixel * channels + channel : channel * pixels + pixel);
    };
    for_each_point({p.batch, p.outputs, y.output, x.output}, [&](const Point& point) {
      const int64_t out = at(point[0], point[1], p.outputs, point[2] * x.output + point[3], y.output * x.output);
      expected[0][out] = bias[point[1]];
      for (int64_t tap = 0; tap < 9; ++tap) {
        const int64_t row = point[2] + tap / 3 - y.padding, column = point[3] + tap % 3 - x.padding;
        for (int64_t c = 0; c < p.inputs && row >= 0 && row < y.input && column >= 0 && column < x.input; ++c) {
          const int64_t in = at(point[0], c, p.inputs, row * x.input + column, y.input * x.input);
          const int64_t weight = at(point[1], c, p.inputs, tap, 9);
          expected[0][out] += double{given[1][in]} * given[2][weight];
          expected[1][in] += double{given[0][out]} * given[2][weight];
          expected[2][weight] += double{given[0][out]} * given[1][in];
        }
      }
    });
  }

  /// Operand 0 is the output, 1 the input and 2 the weight.
  double winograd_error(size_t operand) const {
    std::vector<float> result(given[operand].size(), std::nanf(""));
    EXPECT_TRUE(winograd_convolve(
        problem, static_cast<ConvolutionTarget>(operand), result.data(), given[operand == 0 ? 1 : 0].data(),
        given[operand == 2 ? 1 : 2].data(), operand == 0 ? bias.data() : nullptr));
    return largest_difference(result, expected[operand]);
  }

  Convolution problem;
  std::array<std::vector<float>, 3> given;
  std::vector<float> bias;
  std::array<std::vector<double>, 3> expected;
};

TEST(Winograd, IsExactOnSmallIntegers) {
  for (const bool channels_last : {false, true}) {
    for (const Convolution& problem : {
             three_by_three(3, 16, 32, {16, 16}, {1, 1}, channels_last),
             three_by_three(5, 17, 19, {13, 15}, {0, 2}, channels_last),
             three_by_three(1, 16, 70, {3, 301}, {2, 0}, channels_last),
             three_by_three(1, 131, 16, {24, 24}, {1, 1}, channels_last),
             three_by_three(150, 21, 16, {2, 3}, {1, 1}, channels_last),
         }) {
      const ConvolutionCase sample(problem, true);
      for_each_configuration([&] {
        for (size_t operand = 0; operand < 3; ++operand) EXPECT_EQ(sample.winograd_error(operand), 0) << operand;
      });
    }
  }
}

TEST(Winograd, IsAsAccurateAsAPlainFloatSum) {
  const ConvolutionCase sample(three_by_three(4, 32, 32, {12, 12}, {1, 1}, false), false);
  // A plain sum of n terms of mean square 28 is typically off by about n * sqrt(28 / 2) / 2 units of rounding.
  const auto typical = [](double terms) { return terms * 1.9 * 0x1p-24; };
  for_each_configuration([&] {
    EXPECT_LT(sample.winograd_error(0), 4 * typical(32 * 9));
    EXPECT_LT(sample.winograd_error(1), 4 * typical(32 * 9));
    EXPECT_LT(sample.winograd_error(2), 4 * typical(4 * 144));
  });
}

TEST(Winograd, DeclinesMaskedTapsAndValuesThatAreNotFinite) {
  ConvolutionCase sample(three_by_three(4, 17, 19, {12, 12}, {1, 1}, false), false);
  const auto accepted = [&] {
    std::vector<float> result(sample.given[0].size());
    const auto accepts = [&](ConvolutionTarget target, const std::vector<float>& a, const std::vector<float>& b) {
      return winograd_convolve(sample.problem, target, result.data(), a.data(), b.data());
    };
    return std::array{accepts(ConvolutionTarget::output, sample.given[1], sample.given[2]),
                      accepts(ConvolutionTarget::input, sample.given[0], sample.given[2]),
                      accepts(ConvolutionTarget::weight, sample.given[0], sample.given[1])};
  };
  for_each_configuration([&] {
    const auto original = sample.given;
    sample.given[2][0] = 0;
    EXPECT_EQ(accepted(), (std::array{true, true, true}));
    sample.given[1].back() = INFINITY;
    EXPECT_EQ(accepted(), (std::array{false, true, false}));
    sample.given = original;
    for (int64_t channel = 0; channel < 17; ++channel) sample.given[2][channel * 9] = 0;
    EXPECT_EQ(accepted(), (std::array{false, false, true}));
    sample.given = original;
  });
}

TEST(Winograd, DeclinesAWeightGradientWhosePartialSumsWouldDwarfTheOperands) {
  const int threads_before = num_threads();
  set_num_threads(64);
  // 16 GiB of sums, for less than half a GiB of operands.
  const Convolution problem = three_by_three(384, 2048, 2048, {7, 7}, {1, 1}, false);
  EXPECT_FALSE(winograd_convolve(problem, ConvolutionTarget::weight, nullptr, nullptr, nullptr));
  set_num_threads(threads_before);
}

}  // namespace
}  // namespace pullback::kernels

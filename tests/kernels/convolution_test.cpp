#include "pullback/kernels/convolution/convolution.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/convolution/box_product.h"
#include "pullback/kernels/convolution/depthwise.h"
#include "pullback/kernels/convolution/patch_product.h"
#include "pullback/kernels/convolution/pixel_depthwise.h"
#include "pullback/kernels/convolution/winograd.h"

namespace pullback::kernels {
namespace {

Convolution three_by_three(int64_t batch, int64_t inputs, int64_t outputs, std::array<int64_t, 2> size,
                           std::array<int64_t, 2> padding, bool channels_last) {
  Convolution p{batch, 1, inputs, outputs, channels_last, 2};
  for (size_t i = 0; i < 2; ++i) p.axes[1 + i] = {size[i], size[i] + 2 * padding[i] - 2, 3, 1, padding[i], 1};
  return p;
}

/// An axis with an output for every window that fits.
ConvolutionAxis axis(int64_t input, int64_t taps, int64_t stride = 1, int64_t padding = 0, int64_t dilation = 1) {
  return {input, (input + 2 * padding - (taps - 1) * dilation - 1) / stride + 1, taps, stride, padding, dilation};
}

/// The three operands of a convolution, and what each would be if it were computed from the other two.
struct ConvolutionCase {
  ConvolutionCase(const Convolution& p, bool integers) : problem(p) {
    const ConvolutionAxis &z = p.axes[0], &y = p.axes[1], &x = p.axes[2];
    const int64_t inputs = p.groups * p.inputs, pixels = z.input * y.input * x.input, taps = z.taps * y.taps * x.taps;
    unsigned seed = 0;
    // The integers are never 0, which would be a masked tap.
    const auto draw = [&](int64_t count) {
      std::vector<float> values = uniform_values<float>(count, -4, 4, ++seed);
      for (float& value : values) value = integers ? std::copysign(std::ceil(std::abs(value)), value) : value;
      return values;
    };
    given = {draw(p.batch * outputs * positions), draw(p.batch * inputs * pixels), draw(outputs * p.inputs * taps)};
    bias = draw(outputs);
    for (size_t i = 0; i < 3; ++i) expected[i].resize(given[i].size());

    for_each_point({p.batch, outputs, z.output, y.output, x.output}, [&](const Point& point) {
      const int64_t out =
          at(point[0], point[1], outputs, (point[2] * y.output + point[3]) * x.output + point[4], positions);
      expected[0][out] = bias[point[1]];
      for (int64_t tap = 0; tap < taps; ++tap) {
        const std::array place = {tap / x.taps / y.taps, tap / x.taps % y.taps, tap % x.taps};
        int64_t pixel = 0;
        for (size_t i = 0; i < 3 && pixel >= 0; ++i) {
          const int64_t along = point[2 + i] * p.axes[i].stride + place[i] * p.axes[i].dilation - p.axes[i].padding;
          pixel = along >= 0 && along < p.axes[i].input ? pixel * p.axes[i].input + along : -1;
        }
        for (int64_t c = 0; c < p.inputs && pixel >= 0; ++c) {
          const int64_t in = at(point[0], point[1] / p.outputs * p.inputs + c, inputs, pixel, pixels);
          const int64_t weight = at(point[1], c, p.inputs, tap, taps);
          expected[0][out] += double{given[1][in]} * given[2][weight];
          expected[1][in] += double{given[0][out]} * given[2][weight];
          expected[2][weight] += double{given[0][out]} * given[1][in];
        }
      }
    });
  }

  int64_t at(int64_t outer, int64_t channel, int64_t channels, int64_t pixel, int64_t pixels) const {
    return outer * channels * pixels + (problem.channels_last ? pixel * channels + channel : channel * pixels + pixel);
  }

  /// Operand 0 is the output, 1 the input and 2 the weight. `kernel` returns whether it accepts the problem.
  template <class Kernel>
  double error_of(const Kernel& kernel, size_t operand) const {
    std::vector<float> result(given[operand].size(), std::nanf(""));
    EXPECT_TRUE(kernel(problem, static_cast<ConvolutionTarget>(operand),
                       {result.data(), given[operand == 0 ? 1 : 0].data(), given[operand == 2 ? 1 : 2].data(),
                        operand == 0 ? bias.data() : nullptr}));
    return largest_difference(result, expected[operand]);
  }
  double winograd_error(size_t operand) const { return error_of(winograd_convolve, operand); }

  /// What an epilogue that adds each block to zeros leaves.
  std::vector<float> through_epilogue() const {
    std::vector<float> result(given[0].size(), std::nanf("")), added(result.size());
    const auto add = [&](const OutputBlock& block) {
      for_each_point({block.channels, block.positions}, [&](const Point& point) {
        const int64_t i = at(block.image, block.channel + point[0], outputs, block.position + point[1], positions);
        added[i] += result[i];
      });
    };
    const ConvolutionEpilogue epilogue = add;
    convolve<float>(
        problem, ConvolutionTarget::output, {result.data(), given[1].data(), given[2].data(), bias.data(), &epilogue});
    return added;
  }

  Convolution problem;
  int64_t outputs = problem.groups * problem.outputs;
  int64_t positions = problem.axes[0].output * problem.axes[1].output * problem.axes[2].output;
  std::array<std::vector<float>, 3> given;
  std::vector<float> bias;
  std::array<std::vector<double>, 3> expected;
};

bool by_patches(const Convolution& problem, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  patch_convolve(problem, target, operands);
  return true;
}

/// In both memory formats, for all three targets.
template <class Kernel>
void expect_exact_on_small_integers(const Kernel& kernel, const std::vector<Convolution>& problems) {
  for (size_t i = 0; i < 2 * problems.size(); ++i) {
    Convolution problem = problems[i / 2];
    problem.channels_last = i % 2 == 1;
    SCOPED_TRACE(testing::Message() << "problem " << i / 2 << (problem.channels_last ? ", channels last" : ""));
    const ConvolutionCase sample(problem, true);
    for_each_configuration([&] {
      for (size_t operand = 0; operand < 3; ++operand) EXPECT_EQ(sample.error_of(kernel, operand), 0) << operand;
      EXPECT_EQ(largest_difference(sample.through_epilogue(), sample.expected[0]), 0);
    });
  }
}

/// Small problems with every setting drawn at random. Some lack their last outputs, or have one more.
std::vector<Convolution> random_problems(int count, int64_t least_groups, int64_t most_groups, int64_t most_channels) {
  std::minstd_rand engine(7);
  const auto draw = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(engine() % (high - low + 1)); };
  std::vector<Convolution> problems;
  while (std::ssize(problems) < count) {
    Convolution p{
        draw(1, 3), draw(least_groups, most_groups), draw(1, most_channels), draw(1, most_channels), false, draw(1, 3)};
    for (int64_t i = 3 - p.rank; i < 3; ++i) {
      p.axes[i] = axis(draw(1, std::array{70, 12, 5}[p.rank - 1]), draw(1, 3), draw(1, 3), draw(0, 2), draw(1, 2));
      p.axes[i].output = std::max<int64_t>(p.axes[i].output + draw(-5, 5) / 5, 1);
    }
    problems.push_back(p);
  }
  return problems;
}

TEST(PatchProduct, IsExactWithAnySettings) {
  expect_exact_on_small_integers(by_patches, random_problems(60, 1, 2, 19));
}

TEST(PatchProduct, IsExactAcrossBlocks) {
  expect_exact_on_small_integers(
      by_patches,
      {
          {2, 1, 3, 16, false, 2, {{{}, axis(67, 7, 2, 3), axis(64, 7, 2, 3)}}},
          {5, 1, 70, 21, false, 2, {{{}, axis(7, 3, 1, 1), axis(7, 3, 1, 1)}}},
          {3, 1, 530, 7, false, 2, {{{}, axis(5, 1), axis(9, 1)}}},
          {2, 1, 5, 530, false, 2, {{{}, axis(8, 1), axis(16, 1)}}},
          {2, 2, 16, 32, false, 1, {{{}, {}, axis(1101, 2, 1, 64, 64)}}},
          {2, 1, 3, 20, false, 2, {{{}, axis(33, 16, 16), axis(48, 16, 16)}}},
          {2, 1, 9, 5, false, 3, {{axis(5, 3, 1, 1), axis(4, 1), axis(6, 1)}}},
          {2,
           1,
           4,
           3,
           false,
           2,
           {{{}, axis(5, 2, int64_t{1} << 40), axis(4, 3, 1, int64_t{1} << 40, int64_t{1} << 40)}}},
      });
}

TEST(BoxProduct, IsExactAcrossTilesLayersAndPanels) {
  const auto by_boxes = [](const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
    if (box_convolve(p, target, operands)) return true;
    // It declines some gradients of the input, and a gradient of the weight that too many threads would share.
    return target != ConvolutionTarget::output && by_patches(p, target, operands);
  };
  expect_exact_on_small_integers(
      by_boxes,
      {
          {4, 1, 3, 16, false, 2, {{{}, axis(67, 3, 2, 1), axis(64, 3, 2, 1)}}},
          {9, 1, 13, 77, false, 2, {{{}, axis(15, 5, 1, 2), axis(13, 5, 1, 2)}}},
          {5, 1, 16, 48, false, 2, {{{}, axis(29, 2, 1, 4, 3), axis(23, 3, 1, 0, 2)}}},
          {4, 1, 3, 31, false, 2, {{{}, axis(50, 4, 4), axis(47, 4, 4)}}},
          {3, 1, 14, 15, false, 3, {{axis(5, 3, 1, 1), axis(8, 3, 1, 1), axis(9, 3, 1, 1)}}},
      });
}

TEST(Depthwise, IsExactWithAnySettings) {
  expect_exact_on_small_integers(depthwise_convolve, random_problems(40, 3, 37, 1));
  expect_exact_on_small_integers(depthwise_convolve, random_problems(20, 9, 19, 3));
}

TEST(Depthwise, IsExactAcrossTiles) {
  expect_exact_on_small_integers(
      depthwise_convolve,
      {
          {2, 19, 1, 1, false, 2, {{{}, axis(61, 3, 2, 1), axis(70, 3, 2, 1)}}},
          {20, 17, 1, 1, false, 2, {{{}, axis(7, 5, 1, 2), axis(7, 5, 1, 2)}}},
          {1, 5, 1, 2, false, 1, {{{}, {}, axis(4099, 4, 1, 3)}}},
      });
}

TEST(PixelDepthwise, IsExactWithEachWindow) {
  const auto by_pixels =
      [](const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
        return (p.channels_last ? pixel_depthwise_convolve : depthwise_convolve)(p, target, operands);
      };
  expect_exact_on_small_integers(
      by_pixels,
      {
          {2, 16, 1, 1, false, 2, {{{}, axis(40, 3, 1, 1), axis(17, 3, 1, 1)}}},
          {2, 19, 1, 1, false, 2, {{{}, axis(9, 3, 2, 1), axis(35, 3, 2, 1)}}},
          {1, 33, 1, 1, false, 2, {{{}, axis(8, 2, 3), axis(20, 5, 2, 2)}}},
          {3, 21, 1, 1, false, 2, {{{}, axis(7, 5, 1, 2, 2), axis(7, 5, 1, 6)}}},
          {1, 323, 1, 1, false, 2, {{{}, axis(5, 7, 1, 3), axis(9, 7, 1, 3)}}},
          {2, 17, 1, 1, false, 3, {{axis(5, 3, 2, 1), axis(4, 3, 1, 1), axis(6, 2)}}},
          {2, 24, 1, 1, false, 1, {{{}, {}, axis(301, 1)}}},
      });
}

TEST(Convolution, GivesAnInputNothingFromAnInfiniteWeightThatNeverMeetsIt) {
  for (const int64_t groups : {1, 4}) {
    const Convolution problem{1, groups, 1, 1, false, 1, {{{}, {}, axis(3, 2)}}};
    const std::vector<float> output(groups * 2, 1);
    std::vector<float> weight(groups * 2, 1), input(groups * 3);
    weight[0] = INFINITY;
    convolve<float>(problem, ConvolutionTarget::input, {input.data(), output.data(), weight.data()});
    EXPECT_EQ(std::vector(input.begin(), input.begin() + 3), (std::vector<float>{INFINITY, INFINITY, 1}));
  }
}

TEST(Winograd, HandsEachBlockToTheEpilogueOnceEvenIfSomeAreNotFinite) {
  for (const bool channels_last : {false, true}) {
    ConvolutionCase sample(three_by_three(9, 17, 19, {12, 13}, {1, 1}, channels_last), true);
    sample.given[1].back() = INFINITY;
    std::vector<float> direct(sample.given[0].size());
    patch_convolve(sample.problem, ConvolutionTarget::output,
                   {direct.data(), sample.given[1].data(), sample.given[2].data(), sample.bias.data()});
    for_each_configuration([&] { EXPECT_EQ(sample.through_epilogue(), direct); });
  }
}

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
      return winograd_convolve(sample.problem, target, {result.data(), a.data(), b.data()});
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
  EXPECT_FALSE(winograd_convolve(problem, ConvolutionTarget::weight, {nullptr, nullptr, nullptr}));
  set_num_threads(threads_before);
}

}  // namespace
}  // namespace pullback::kernels

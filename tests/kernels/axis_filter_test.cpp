#include "pullback/kernels/axis_filter.h"

#include <gtest/gtest.h>

#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"

namespace pullback::kernels {
namespace {

TEST(AxisFilter, AndItsTransposeFollowTheirDefinitions) {
  constexpr int64_t kInputs = 37, kOutputs = 11, kTaps = 3;
  const auto sources = uniform_values<int64_t>(kOutputs * kTaps, 0, kInputs);
  const auto weights = uniform_values<double>(kOutputs * kTaps, -1, 1);
  for (const Point& sizes : {Point{1, 1}, {21, 1}, {3, 19}}) {
    const int64_t outer = sizes[0], inner = sizes[1];
    const auto input = uniform_values<float>(outer * kInputs * inner, -1, 1);
    const auto output = uniform_values<float>(outer * kOutputs * inner, -1, 1, 2);
    std::vector<double> forward(output.size()), backward(input.size());
    for_each_point({outer, kOutputs * kTaps, inner}, [&](const Point& point) {
      const int64_t from = (point[0] * kInputs + sources[point[1]]) * inner + point[2];
      const int64_t to = (point[0] * kOutputs + point[1] / kTaps) * inner + point[2];
      forward[to] += weights[point[1]] * input[from];
      backward[from] += weights[point[1]] * output[to];
    });
    for_each_configuration([&] {
      std::vector<float> filtered(output.size(), std::nanf("")), spread(input.size(), std::nanf(""));
      filter_axis({kInputs, kOutputs, sources, weights}, false, outer, inner, filtered.data(), input.data());
      filter_axis({kInputs, kOutputs, sources, weights}, true, outer, inner, spread.data(), output.data());
      EXPECT_LT(largest_difference(filtered, forward), 1e-6);
      EXPECT_LT(largest_difference(spread, backward), 1e-6);
    });
  }
}

}  // namespace
}  // namespace pullback::kernels

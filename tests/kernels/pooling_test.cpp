#include "pullback/kernels/pooling/pooling.h"

#include <gtest/gtest.h>

#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"

namespace pullback::kernels {
namespace {

/// Windows of `taps` positions with a padding of 1.
PoolAxis padded_windows(int64_t size, int64_t taps, int64_t stride) {
  PoolAxis axis{size, 1, {}};
  for (int64_t start = -1; start + taps <= size + 1; start += stride)
    axis.windows.push_back({std::max<int64_t>(start, 0), std::min(start + taps, size), taps});
  return axis;
}

void expect_pooled_by_definition(const Pooling& p) {
  const Point shape = {p.planes, std::ssize(p.height.windows), std::ssize(p.width.windows), p.lanes};
  const int64_t plane_size = p.height.size * p.width.size * p.lanes;
  const auto input = uniform_values<float>(p.planes * plane_size, -1, 1);
  const auto pooled = uniform_values<float>(shape[0] * shape[1] * shape[2] * shape[3], -1, 1, 2);
  std::vector<int64_t> maxima;
  std::vector<double> averages, spread(input.size());
  for_each_point(shape, [&](const Point& point) {
    const PoolWindow rows = p.height.windows[point[1]], columns = p.width.windows[point[2]];
    const auto at = [&](int64_t position) { return point[0] * plane_size + position * p.lanes + point[3]; };
    const auto divisor = static_cast<double>(rows.divisor * columns.divisor), share = pooled[maxima.size()] / divisor;
    int64_t& best = maxima.emplace_back(rows.begin * p.width.size + columns.begin);
    double& average = averages.emplace_back();
    for_each_point({rows.end - rows.begin, columns.end - columns.begin}, [&](const Point& tap) {
      const int64_t position = (rows.begin + tap[0]) * p.width.size + columns.begin + tap[1];
      if (input[at(position)] > input[at(best)]) best = position;
      average += input[at(position)] / divisor;
      spread[at(position)] += share;
    });
  });

  for_each_configuration([&] {
    std::vector<int64_t> positions(pooled.size());
    std::vector<float> small(pooled.size(), std::nanf("")), large(input.size(), std::nanf(""));
    locate_maxima(p, positions.data(), input.data());
    average_windows(p, small.data(), input.data());
    spread_over_windows(p, large.data(), pooled.data());
    EXPECT_EQ(positions, maxima);
    EXPECT_LT(largest_difference(small, averages), 1e-6);
    EXPECT_LT(largest_difference(large, spread), 1e-6);
  });
}

TEST(Pooling, FollowsItsDefinitionWithAnyLanes) {
  for (const auto& [planes, lanes] : {std::pair(2, 1), {19, 1}, {2, 3}, {2, 21}}) {
    expect_pooled_by_definition({planes, padded_windows(41, 3, 2), padded_windows(53, 3, 2), lanes});
    expect_pooled_by_definition({planes, padded_windows(30, 2, 13), padded_windows(270, 2, 5), lanes});
    expect_pooled_by_definition({planes, padded_windows(2, 3, 1), padded_windows(3, 2, 1), lanes});
  }
}

}  // namespace
}  // namespace pullback::kernels

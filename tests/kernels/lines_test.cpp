#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/lines.h"

namespace pullback::kernels {
namespace {

const Point kLinesShape = {3, 70, 5};

/// Calls `body(point, line)` for the first point of each line and its values.
template <class Body>
void for_each_test_line(const TestArray& array, int64_t axis, const Body& body) {
  Point starts = kLinesShape;
  starts[axis] = 1;
  for_each_point(starts, [&](Point point) {
    std::vector<double> line;
    for (; point[axis] < kLinesShape[axis]; ++point[axis]) line.push_back(array[point]);
    point[axis] = 0;
    body(point, line);
  });
}

TEST(Lines, SortStablyAndFindTheFirstExtreme) {
  for (const DType dtype : {DType::float32, DType::int8}) {
    TestArray input(dtype, kLinesShape, strides_in_order(kLinesShape, {2, 0, 1}));
    TestArray sorted(DType::int64, kLinesShape, strides_in_order(kLinesShape, {0, 1, 2}));
    TestArray extremes = sorted;
    for (const int64_t axis : {0, 1, 2}) {
      for (const bool descending : {false, true}) {
        for (const int64_t count : {int64_t{2}, kLinesShape[axis]}) {
          arg_sort(descending, count, kLinesShape, axis, sorted.strided(), input.strided());
          arg_extreme(descending, kLinesShape, axis, extremes.strided(), input.strided());
          for_each_test_line(input, axis, [&](Point point, const std::vector<double>& line) {
            Point order(line.size());
            std::iota(order.begin(), order.end(), 0);
            std::ranges::stable_sort(order, {}, [&](int64_t i) { return descending ? -line[i] : line[i]; });
            ASSERT_EQ(extremes[point], order[0]);
            for (; point[axis] < count; ++point[axis]) ASSERT_EQ(sorted[point], order[point[axis]]);
          });
        }
      }
    }
  }
}

TEST(Lines, NanIsLargestAndZerosAreEqual) {
  std::vector<float> values = {0, INFINITY, -NAN, -0.0F, NAN, -2};
  Point positions(6);
  const int64_t step = 1;
  const Strided input{values.data(), DType::float32, &step};
  const Strided out{positions.data(), DType::int64, &step};
  arg_sort(false, 6, Point{6}, 0, out, input);
  EXPECT_EQ(positions, (Point{5, 0, 3, 1, 2, 4}));
  for (const bool largest : {false, true}) {
    arg_extreme(largest, Point{6}, 0, out, input);
    EXPECT_EQ(positions[0], 2);
  }
}

TEST(Lines, CumulativeSumWorksInPlace) {
  for (const DType dtype : {DType::float32, DType::int32}) {
    const TestArray input(dtype, kLinesShape, strides_in_order(kLinesShape, {0, 1, 2}, 1));
    for (const int64_t axis : {0, 1, 2}) {
      TestArray out = input;
      cumulative_sum(kLinesShape, axis, out.strided(), out.strided());
      for_each_test_line(input, axis, [&](Point point, const std::vector<double>& line) {
        for (double total = 0; point[axis] < kLinesShape[axis]; ++point[axis]) {
          total += line[point[axis]];
          ASSERT_EQ(out[point], total);
        }
      });
    }
  }
}

}  // namespace
}  // namespace pullback::kernels

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/reduce/reduce.h"

namespace pullback::kernels {
namespace {

double reduce_step(Reduction reduction, double total, double value) {
  switch (reduction) {
    case Reduction::sum: return total + value;
    case Reduction::sum_of_squares: return total + value * value;
    case Reduction::product: return total * value;
    case Reduction::max: return std::max(total, value);
    case Reduction::min: break;
  }
  return std::min(total, value);
}

void expect_reduced(Reduction reduction, const Point& shape, const Point& kept, DType dtype, TestArray input) {
  TestArray out(dtype, shape, strides_in_order(shape, kept));
  TestArray expected = out;
  Point out_shape(shape.size(), 1);
  for (const int64_t axis : kept) out_shape[axis] = shape[axis];
  const double start = reduction == Reduction::product ? 1 : reduction == Reduction::min ? 99 : 0;
  for_each_point(out_shape, [&](const Point& p) { expected.set(out.offset(p), start); });
  for_each_point(
      shape, [&](const Point& p) { expected.set(out.offset(p), reduce_step(reduction, expected[p], input[p])); });
  reduce(reduction, shape, out.strided(), input.strided());
  EXPECT_TRUE(out == expected) << testing::PrintToString(shape) << " keeping " << testing::PrintToString(kept);
}

TEST(Reduce, SumsOverAnyAxesOfAnyLayout) {
  for (const Point& shape : {Point{1, 1, 1}, Point{3, 0, 2}, Point{9, 11, 37}, Point{2, 1100, 3}}) {
    for (const Point& kept : {Point{}, Point{0}, Point{1}, Point{2}, Point{0, 1}, Point{2, 0}, Point{0, 1, 2}}) {
      expect_reduced(
          Reduction::sum, shape, kept, DType::float32, {DType::float32, shape, strides_in_order(shape, {0, 1, 2})});
      expect_reduced(
          Reduction::sum, shape, kept, DType::int64, {DType::int16, shape, strides_in_order(shape, {2, 0, 1}, 1)});
      expect_reduced(
          Reduction::sum, shape, kept, DType::float64, {DType::float64, shape, strides_in_order(shape, {1})});
    }
  }
}

TEST(Reduce, ComputesEachReductionInEachType) {
  const Point shape = {9, 13};
  for_each_configuration([&] {
    for (const Reduction reduction : {Reduction::sum_of_squares, Reduction::product, Reduction::max, Reduction::min}) {
      for (const DType dtype : {DType::float64, DType::int64}) {
        for (const int64_t kept : {0, 1}) expect_reduced(reduction, shape, {kept}, dtype, {dtype, shape, {13, 1}});
      }
    }
  });
}

TEST(Reduce, SumsFloatsInDoubles) {
  for_each_configuration([] {
    for (const Point& shape : {Point{70, 3}, Point{9, 13}, Point{11, 75}}) {
      for (const Point& strides : {Point{shape[1], 1}, Point{2 * shape[1], 2}}) {
        for (const int64_t kept : {0, 1}) {
          for (const Reduction reduction : {Reduction::sum, Reduction::sum_of_squares})
            expect_reduced(reduction, shape, {kept}, DType::float64, {DType::float32, shape, strides});
        }
      }
    }
  });
}

/// Reduces a contiguous matrix to `count` values.
std::vector<float> reduce_matrix(Reduction reduction, std::vector<float>& values, const Point& shape,
                                 const Point& out_strides, int64_t count) {
  std::vector<float> out(count);
  const Point strides = {shape[1], 1};
  reduce(reduction, shape, {out.data(), DType::float32, out_strides.data()},
         {values.data(), DType::float32, strides.data()});
  return out;
}

TEST(Reduce, ExtremesPropagateNanFromAnyPosition) {
  for_each_configuration([] {
    for (int position = 0; position < 75; ++position) {
      std::vector<float> values(75, 1);
      values[position] = NAN;
      ASSERT_TRUE(std::isnan(reduce_matrix(Reduction::max, values, {1, 75}, {0, 0}, 1)[0]));
      ASSERT_TRUE(std::isnan(reduce_matrix(Reduction::min, values, {5, 15}, {0, 1}, 15)[position % 15]));
    }
  });
}

TEST(Reduce, LongSumsAreAccurateAndIndependentOfThreads) {
  constexpr int64_t kCount = 10'000'000;
  std::vector<float> tenths(kCount, 0.1F);
  std::vector<float> first;
  for_each_configuration([&] {
    std::vector<float> sums;
    for (const int64_t width : {1, 2, 10}) {
      sums.push_back(reduce_matrix(Reduction::sum, tenths, {kCount / width, width}, {0, 1}, width).back());
      EXPECT_NEAR(sums.back() * width / 1e6, 1, 1e-6) << width;
    }
    if (num_threads() == 1) first = sums;
    EXPECT_EQ(sums, first);
  });
}

}  // namespace
}  // namespace pullback::kernels

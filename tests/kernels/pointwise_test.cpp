#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/copy.h"
#include "pullback/kernels/pointwise/pointwise.h"

namespace pullback::kernels {
namespace {

const std::vector<Point> kElementwiseShapes = {
    {1, 1, 1}, {2, 0, 3}, {5, 97, 3}, {3, 37, 41}, {1, 2, 1031}, {130, 3, 2}};

/// Contiguous, transposed in two ways, and broadcast in three.
const std::vector<Point> kElementwiseOrders = {{0, 1, 2}, {0, 2, 1}, {2, 1, 0}, {2}, {0, 1}, {}};

void expect_scaled_sum(DType compute, const Point& shape, TestArray out, TestArray a, TestArray b) {
  TestArray alpha(DType::float64, shape, {0, 0, 0});
  TestArray expected = out;
  for_each_point(shape, [&](const Point& p) { expected.set(out.offset(p), a[p] + alpha[p] * b[p]); });
  pointwise(pointwise_kernel<scalar::AddScaled>(), compute, shape, out.strided(),
            std::array{a.strided(), b.strided(), alpha.strided()});
  EXPECT_TRUE(out == expected);
}

TEST(Pointwise, HandlesAnyLayoutAndDType) {
  for (const Point& shape : kElementwiseShapes) {
    const Point dense = strides_in_order(shape, {0, 1, 2});
    for (const Point& order : kElementwiseOrders) {
      SCOPED_TRACE(testing::PrintToString(shape) + testing::PrintToString(order));
      const Point strides = strides_in_order(shape, order);
      expect_scaled_sum(DType::float32, shape, {DType::float32, shape, dense}, {DType::float32, shape, dense, 2},
                        {DType::float32, shape, strides, 3});
      expect_scaled_sum(DType::int64, shape, {DType::float16, shape, strides_in_order(shape, {1, 0, 2}, 3)},
                        {DType::int8, shape, strides, 2}, {DType::boolean, shape, dense, 3});
    }
  }
}

TEST(Pointwise, ComputesOnHalvesInAnyLayout) {
  for_each_configuration([] {
    if (num_threads() > 1) return;
    for (const Point& shape : kElementwiseShapes) {
      const Point dense = strides_in_order(shape, {0, 1, 2});
      for (const Point& order : kElementwiseOrders) {
        for (const DType half : {DType::float16, DType::bfloat16})
          expect_scaled_sum(DType::float32, shape, {half, shape, dense}, {half, shape, dense, 2},
                            {half, shape, strides_in_order(shape, order), 3});
      }
    }
  });
}

TEST(Pointwise, WorksInPlaceOnAnyNumberOfThreads) {
  const Point shape = {257, 203};
  const TestArray before(DType::float32, shape, {205, 1});
  TestArray other(DType::float32, shape, {1, 257}, 2);
  TestArray expected = before;
  for_each_point(shape, [&](const Point& p) { expected.set(before.offset(p), before[p] - other[p]); });
  for_each_configuration([&] {
    TestArray out = before;
    pointwise(pointwise_kernel<scalar::Sub>(), DType::float32, shape, out.strided(),
              std::array{out.strided(), other.strided()});
    EXPECT_TRUE(out == expected);
  });
}

void expect_copied(const Point& shape, TestArray out, TestArray source) {
  TestArray expected = out;
  for_each_point(shape, [&](const Point& p) { expected.set(out.offset(p), source[p]); });
  copy(shape, out.strided(), source.strided());
  EXPECT_TRUE(out == expected);
}

TEST(Copy, HandlesAnyLayout) {
  for (const Point& shape : kElementwiseShapes) {
    for (const Point& order : kElementwiseOrders) {
      for (const int64_t gap : {0, 3}) {
        expect_copied(shape, {DType::float32, shape, strides_in_order(shape, {0, 1, 2}, gap)},
                      {DType::float32, shape, strides_in_order(shape, order), 2});
      }
    }
  }
  expect_copied({}, {DType::int16, {}, {}}, {DType::float64, {}, {}, 2});
}

TEST(Copy, ConvertsBetweenAllDTypes) {
  const Point shape = {9, 21};
  for (const DType to : kAllDTypes) {
    for (const DType from : kAllDTypes) {
      for (const Point& order : {Point{0, 1}, Point{1, 0}, Point{}}) {
        expect_copied(shape, {to, shape, {21, 1}}, {from, shape, strides_in_order(shape, order), 2});
      }
    }
  }
}

TEST(Copy, TruncatesWrapsAndTestsForZero) {
  std::array<float, 4> source = {-1.9F, 300.5F, 0.25F, -0.0F};
  std::array<uint8_t, 4> bytes;
  std::array<bool, 4> flags;
  const int64_t step = 1;
  copy(Point{4}, {bytes.data(), DType::uint8, &step}, {source.data(), DType::float32, &step});
  copy(Point{4}, {flags.data(), DType::boolean, &step}, {source.data(), DType::float32, &step});
  EXPECT_EQ(bytes, (std::array<uint8_t, 4>{255, 44, 0, 0}));
  EXPECT_EQ(flags, (std::array{true, true, true, false}));
}

}  // namespace
}  // namespace pullback::kernels

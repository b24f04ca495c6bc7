#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/base/error.h"
#include "pullback/kernels/indexed.h"

namespace pullback::kernels {
namespace {

/// Gathers from and scatters to a table of `size` rows, `row_stride` apart, by an index array with the given strides.
void expect_indexed(const Point& shape, const Point& index_strides, int64_t size, int64_t row_stride, DType dtype) {
  TestArray index(DType::int64, shape, index_strides);
  for_each_point(shape, [&](const Point& p) { index.set(index.offset(p), index.offset(p) * 7 % (2 * size) - size); });
  const IndexArray array{static_cast<const int64_t*>(index.strided().data), index_strides.data(), 0, size, row_stride};
  const Indices indices{{&array, 1}, true, "index"};
  TestArray table(dtype, {size, shape[1]}, {row_stride, 1}, 2);
  TestArray dense(dtype, shape, {shape[1], 1}, 3);

  TestArray gathered = dense, assigned = table, accumulated = table;
  for_each_point(shape, [&](const Point& p) {
    const int64_t at = table.offset({(static_cast<int64_t>(index[p]) + size) % size, p[1]});
    gathered.set(dense.offset(p), table.get(at));
    assigned.set(at, dense[p]);
    accumulated.set(at, accumulated.get(at) + dense[p]);
  });
  const Point over_nest = {0, 1};
  for_each_configuration([&] {
    TestArray out = dense;
    gather(shape, out.strided(), {table.strided().data, dtype, over_nest.data()}, indices);
    EXPECT_TRUE(out == gathered);
    for (const bool accumulate : {false, true}) {
      TestArray target = table;
      scatter(shape, {target.strided().data, dtype, over_nest.data()}, dense.strided(), indices, accumulate);
      EXPECT_TRUE(target == (accumulate ? accumulated : assigned));
    }
  });
}

TEST(Indexed, MovesWholeRowsInOrder) { expect_indexed({170, 301}, {1, 0}, 23, 301, DType::float32); }

TEST(Indexed, KeepsTheOrderWhenRowsOverlap) { expect_indexed({170, 301}, {1, 0}, 23, 100, DType::int32); }

TEST(Indexed, MovesSingleElementsOfAnyDType) {
  for (const DType dtype : kAllDTypes) expect_indexed({6, 11}, {11, 1}, 5, 11, dtype);
}

TEST(Indexed, AccumulatesWithoutIndexArrays) {
  std::array<float, 3> target = {};
  std::array<float, 4> values = {1, 2, 3, 4};
  const Point windows = {1, 1};
  const Point dense = {2, 1};
  scatter(Point{2, 2}, {target.data(), DType::float32, windows.data()}, {values.data(), DType::float32, dense.data()},
          {}, true);
  EXPECT_EQ(target, (std::array<float, 3>{1, 5, 4}));
}

TEST(Indexed, WritesNothingIfAnIndexIsBad) {
  const int64_t zero = 0;
  const int64_t one = 1;
  for (const int64_t bad : {-1, 2}) {
    const Point positions = {0, bad};
    const IndexArray array{positions.data(), &one, 0, 2, 1};
    std::array<float, 2> target = {};
    float value = 1;
    EXPECT_THROW(scatter(Point{2}, {target.data(), DType::float32, &zero}, {&value, DType::float32, &zero},
                         {{&array, 1}, false, "scatter"}, false),
                 IndexError);
    EXPECT_EQ(target[0], 0);
  }
}

}  // namespace
}  // namespace pullback::kernels

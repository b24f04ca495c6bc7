#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/base/error.h"
#include "pullback/kernels/indexed/indexed.h"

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

  TestArray gathered = dense, assigned = table, accumulated = table, largest = table, least = table;
  for_each_point(shape, [&](const Point& p) {
    const int64_t at = table.offset({(static_cast<int64_t>(index[p]) + size) % size, p[1]});
    gathered.set(dense.offset(p), table.get(at));
    assigned.set(at, dense[p]);
    accumulated.set(at, accumulated.get(at) + dense[p]);
    largest.set(at, std::max(largest.get(at), dense[p]));
    least.set(at, std::min(least.get(at), dense[p]));
  });
  const Point over_nest = {0, 1};
  for_each_configuration([&] {
    TestArray out = dense;
    gather(shape, out.strided(), {table.strided().data, dtype, over_nest.data()}, indices);
    EXPECT_TRUE(out == gathered);
    for (const auto& [combine, expected] :
         {std::pair{Combine::replace, &assigned},
          {Combine::add, &accumulated},
          {Combine::max, &largest},
          {Combine::min, &least}}) {
      if (is_complex(dtype) && combine >= Combine::max) continue;
      TestArray target = table;
      scatter(shape, {target.strided().data, dtype, over_nest.data()}, dense.strided(), indices, combine);
      EXPECT_TRUE(target == *expected);
    }
  });
}

TEST(Indexed, MovesWholeRowsInOrder) { expect_indexed({170, 301}, {1, 0}, 23, 301, DType::float32); }

TEST(Indexed, MovesShortRowsOfEveryLength) {
  for (int64_t length = 2; length < 36; ++length) {
    for (const DType dtype : {DType::uint8, DType::bfloat16, DType::float32, DType::float64})
      expect_indexed({9, length}, {1, 0}, 5, length + 1, dtype);
  }
}

TEST(Indexed, SharesManyShortRowsAmongThreads) { expect_indexed({4200, 35}, {1, 0}, 300, 35, DType::float64); }

TEST(Indexed, CutsLongRowsIntoStrips) { expect_indexed({5, 17001}, {1, 0}, 3, 17001, DType::float32); }

TEST(Indexed, SharesSingleElementsAmongManyThreads) {
  const int64_t count = 40000, zero = 0, one = 1;
  Point positions(count), values(count), expected(1000);
  for (int64_t i = 0; i < count; ++i) expected[positions[i] = i * i % 1000] = values[i] = i;
  Point target(1000);
  const IndexArray array{positions.data(), &one, 0, 1000, 1};
  const int before = num_threads();
  set_num_threads(8);
  scatter(Point{count}, {target.data(), DType::int64, &zero}, {values.data(), DType::int64, &one},
          {{&array, 1}, false, "scatter"}, Combine::replace);
  set_num_threads(before);
  EXPECT_EQ(target, expected);
}

TEST(Indexed, KeepsTheOrderWhenRowsOverlap) { expect_indexed({170, 301}, {1, 0}, 23, 100, DType::int32); }

TEST(Indexed, MovesSingleElementsOfAnyDType) {
  for (const DType dtype : kAllDTypes) expect_indexed({6, 11}, {11, 1}, 5, 11, dtype);
}

TEST(Indexed, ListsThePositionsOfAMaskInOrder) {
  for (const Point& shape : {Point{3, 5}, Point{100003}, Point{7, 331, 59}}) {
    std::vector<uint8_t> mask;
    Point expected;
    for_each_point(shape, [&](const Point& p) {
      mask.push_back(mask.size() * mask.size() % 7 % 3);
      if (mask.back() != 0) expected.insert(expected.end(), p.begin(), p.end());
    });
    for_each_configuration([&] {
      for (const size_t count : {expected.size() / shape.size(), size_t{2}}) {
        Point found(count * shape.size());
        list_positions(
            shape, reinterpret_cast<const bool*>(mask.data()), std::ssize(found) / std::ssize(shape), found.data());
        EXPECT_TRUE(std::equal(found.begin(), found.end(), expected.begin()));
      }
    });
  }
}

TEST(Indexed, AccumulatesWithoutIndexArrays) {
  std::array<float, 3> target = {};
  std::array<float, 4> values = {1, 2, 3, 4};
  const Point windows = {1, 1};
  const Point dense = {2, 1};
  scatter(Point{2, 2}, {target.data(), DType::float32, windows.data()}, {values.data(), DType::float32, dense.data()},
          {}, Combine::add);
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
                         {{&array, 1}, false, "scatter"}, Combine::replace),
                 IndexError);
    EXPECT_EQ(target[0], 0);
  }
}

}  // namespace
}  // namespace pullback::kernels

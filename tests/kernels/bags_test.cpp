#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/base/error.h"
#include "pullback/kernels/indexed/bags.h"
#include "pullback/kernels/indexed/row_update.h"

namespace pullback::kernels {
namespace {

constexpr int64_t kTableRows = 211, kBags = 37, kPadding = 4;

/// Some entries are padding, some are in no bag, and bag 1 is empty.
struct Entries {
  Entries(int64_t count, int64_t width) : ids(count), bags(count), weights(count) {
    for (int64_t i = 0; i < count; ++i) {
      ids[i] = i * i % kTableRows;
      bags[i] = i % (kBags + 1) == 1 ? 0 : i % (kBags + 1);
      weights[i] = static_cast<float>(i % 3 - 1);
    }
    all = {count, ids.data(), bags.data(), kPadding, kTableRows, kBags, width};
  }

  bool counts(int64_t i) const { return ids[i] != kPadding && bags[i] < kBags; }

  Point ids, bags;
  std::vector<float> weights;
  BagEntries all;
};

void expect_bags(int64_t count, int64_t width, DType dtype) {
  const Entries entries(count, width);
  TestArray table(dtype, {kTableRows, width}, {width, 1}), bag_rows(dtype, {kBags, width}, {width, 1}, 2);
  std::vector<float> sums(kBags * width), spread(kTableRows * width), dots(count);
  Point winners(kBags * width, -1);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; entries.counts(i) && j < width; ++j) {
      const int64_t in_table = entries.ids[i] * width + j, in_bags = entries.bags[i] * width + j;
      const double value = table.get(in_table), other = bag_rows.get(in_bags);
      sums[in_bags] += static_cast<float>(value);
      spread[in_table] += static_cast<float>(other * entries.weights[i]);
      dots[i] += static_cast<float>(value * other);
      if (winners[in_bags] < 0 || value > table.get(winners[in_bags] * width + j)) winners[in_bags] = entries.ids[i];
    }
  }
  for_each_configuration([&] {
    std::vector<float> out(sums.size(), 1);
    sum_bags<float>(entries.all, false, nullptr, table.strided().data, dtype, out.data());
    EXPECT_EQ(out, sums);
    out = std::vector<float>(spread.size(), 1);
    sum_bags<float>(entries.all, true, entries.weights.data(), bag_rows.strided().data, dtype, out.data());
    EXPECT_EQ(out, spread);
    Point found(winners.size());
    find_bag_maxima(entries.all, table.strided().data, dtype, found.data());
    EXPECT_EQ(found, winners);
    if (dtype != DType::float32) return;
    out = std::vector<float>(count, 1);
    dot_bags(entries.all, static_cast<float*>(table.strided().data), static_cast<float*>(bag_rows.strided().data),
             out.data());
    EXPECT_EQ(out, dots);
  });
}

TEST(Bags, ReduceRowsOfRaggedWidths) {
  for (const int64_t width : {1, 3, 16, 31}) {
    for (const DType dtype : {DType::float32, DType::float16}) expect_bags(90, width, dtype);
  }
}

TEST(Bags, AreSharedAmongThreads) { expect_bags(5000, 35, DType::float32); }

TEST(Bags, RefuseAnIdOutsideTheTable) {
  Entries entries(5, 1);
  entries.ids[3] = kTableRows;
  std::vector<float> table(kTableRows), out(kBags);
  EXPECT_THROW(sum_bags<float>(entries.all, false, nullptr, table.data(), DType::float32, out.data()), IndexError);
}

TEST(RowUpdate, StepsEachNamedRowOnceBySummedEntries) {
  for (const auto& [count, width] : {std::pair<int64_t, int64_t>{7, 1}, {90, 5}, {5000, 19}}) {
    const Entries entries(count, width);
    std::vector<double> values((kBags + 1) * width), grads(kTableRows * width);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 7) - 2;
    std::vector<bool> named(kTableRows);
    for (int64_t i = 0; i < count; ++i) {
      named[entries.ids[i]] = true;
      for (int64_t j = 0; j < width; ++j) grads[entries.ids[i] * width + j] += values[entries.bags[i] * width + j];
    }
    for_each_configuration([&, count = count, width = width] {
      std::vector<double> weights(grads.size(), 1), squares = weights, means = weights;
      update_rows<double>({RowRule::adam, 0.1, 0.5, 0.75, 0.125, false},
                          {count, entries.ids.data(), entries.bags.data(), values.data(), kBags + 1},
                          {kTableRows, width, weights.data(), squares.data(), means.data()});
      for (size_t i = 0; i < grads.size(); ++i) {
        const bool moved = named[i / width];
        ASSERT_EQ(means[i], moved ? 0.5 + 0.5 * grads[i] : 1);
        ASSERT_EQ(squares[i], moved ? 0.75 + 0.25 * grads[i] * grads[i] : 1);
        ASSERT_NEAR(weights[i], moved ? 1 - 0.1 * means[i] / (std::sqrt(squares[i]) + 0.125) : 1, 1e-14);
      }
    });
  }
}

TEST(RowUpdate, WritesNothingIfARowIsBad) {
  const Point rows = {0, 2};
  std::vector<float> values = {1, 1}, weights = {0, 0};
  EXPECT_THROW(
      update_rows<float>(
          {RowRule::descent, 1}, {2, rows.data(), nullptr, values.data(), 2}, {2, 1, weights.data(), nullptr, nullptr}),
      IndexError);
  EXPECT_EQ(weights[0], 0);
}

}  // namespace
}  // namespace pullback::kernels

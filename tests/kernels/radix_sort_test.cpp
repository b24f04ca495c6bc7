#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/kernels/radix_sort.h"

namespace pullback::kernels {
namespace {

struct Item {
  int64_t key;
  int64_t position;

  auto operator<=>(const Item&) const = default;
};

TEST(RadixSort, IsStableForAnyRangeOfKeysAndNumberOfThreads) {
  const int before = num_threads();
  set_num_threads(3);
  for (const int64_t count : {0, 1, 2, 97, 50001}) {
    for (const uint64_t bits : {uint64_t{0}, uint64_t{0x7F00}, ~uint64_t{0}}) {
      std::mt19937_64 engine(count);
      std::vector<Item> items(count);
      for (int64_t i = 0; i < count; ++i) items[i] = {static_cast<int64_t>((engine() & bits) - 1000), i};
      std::vector<Item> expected = items;
      std::ranges::sort(expected);
      radix_sort<&Item::key>(std::span(items));
      EXPECT_TRUE(items == expected) << count << " keys of the bits " << bits;
    }
  }
  set_num_threads(before);
}

}  // namespace
}  // namespace pullback::kernels

#include "pullback/base/allocator.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "pullback/base/arena.h"
#include "pullback/base/error.h"

namespace pullback {
namespace {

using detail::allocate, detail::deallocate, detail::kAlignment;

TEST(Allocator, BlocksOfEverySizeAreAlignedAndWritable) {
  for (size_t bytes = 0; bytes < 100'000; bytes += 1 + bytes / 16) {
    void* block = allocate(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % kAlignment, 0U);
    std::memset(block, 1, bytes);
    std::thread([=] { deallocate(block, bytes); }).join();
  }
}

TEST(Allocator, AnImpossibleRequestThrows) { EXPECT_THROW(allocate(size_t{1} << 60), OutOfMemoryError); }

TEST(Arena, FreedNeighboursMergeAndServeALargerBlock) {
  constexpr size_t kBytes = 1 << 20;
  detail::Arena arena;
  std::byte* first = arena.allocate(kBytes);
  std::byte* second = arena.allocate(kBytes);
  std::byte* third = arena.allocate(kBytes);
  arena.allocate(kBytes);
  arena.deallocate(first, kBytes);
  arena.deallocate(third, kBytes);
  arena.deallocate(second, kBytes);
  EXPECT_EQ(arena.allocate(3 * kBytes), first);
  EXPECT_EQ(arena.live_bytes(), 4 * kBytes);
}

TEST(Arena, AHugeBlockGoesBackAtOnceUnlessItsSizeRecurs) {
  constexpr size_t kBytes = 100 << 20;
  detail::Arena arena;
  arena.deallocate(arena.allocate(kBytes), kBytes);
  EXPECT_LT(arena.cached_bytes(), kBytes / 10);
  arena.deallocate(arena.allocate(kBytes + 4096), kBytes + 4096);
  EXPECT_GE(arena.cached_bytes(), kBytes);
}

TEST(Arena, IdlePagesGoBackButNotThoseOfASlowStep) {
  constexpr size_t kBytes = 20 << 20;
  static detail::Arena::Clock::time_point now;
  detail::Arena arena([] { return now; });
  const auto cached_after_step = [&](int seconds) {
    arena.deallocate(arena.allocate(kBytes), kBytes);
    for (int i = 0; i < seconds; ++i, now += std::chrono::seconds(1)) arena.release_idle_pages();
    return arena.cached_bytes();
  };
  EXPECT_GE(cached_after_step(1), kBytes);
  EXPECT_LT(cached_after_step(10), kBytes / 4);
  for (int step = 0; step < 3; ++step) EXPECT_GE(cached_after_step(10), kBytes);
  EXPECT_LT(cached_after_step(60), kBytes / 4);
}

TEST(Arena, TrimmingLeavesLiveBlocksAlone) {
  constexpr size_t kBytes = 100'032;
  detail::Arena arena;
  std::byte* freed = arena.allocate(kBytes);
  std::byte* live = arena.allocate(kBytes);
  std::memset(live, 7, kBytes);
  arena.deallocate(freed, kBytes);
  arena.trim();
  EXPECT_EQ(live[0], std::byte{7});
  EXPECT_EQ(live[kBytes - 1], std::byte{7});
}

}  // namespace
}  // namespace pullback

#include "pullback/base/allocator.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "pullback/base/arena.h"
#include "pullback/base/error.h"
#include "pullback/base/platform/threads.h"

namespace pullback {
namespace {

using detail::kAlignment;

// AddressSanitizer has to see every block come and go.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kReuseBlocks = false;
#else
constexpr bool kReuseBlocks = true;
#endif

constexpr size_t kLargestSmallBlock = 32 << 10;
constexpr size_t kLargestBlock = size_t{1} << 56;
constexpr size_t kCachedBytesPerClass = 1 << 20;

[[noreturn]] void out_of_memory(size_t bytes) {
  fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes", bytes);
}

constexpr size_t aligned(size_t bytes) { return (std::max<size_t>(bytes, 1) + kAlignment - 1) & ~(kAlignment - 1); }

struct SizeClass {
  size_t index;
  size_t bytes;
};

/// Steps of 64 bytes up to 1 KiB, then four steps for each doubling.
constexpr SizeClass size_class(size_t bytes) {
  if (bytes <= 1024) return {aligned(bytes) / kAlignment - 1, aligned(bytes)};
  const size_t shift = std::bit_width(bytes - 1) - 3;
  const size_t steps = ((bytes - 1) >> shift) + 1;
  return {16 + 4 * (shift - 8) + (steps - 5), steps << shift};
}

struct FreeBlock {
  FreeBlock* next;
};

struct FreeList {
  FreeBlock* first;
  size_t bytes;
};

/// Trivially destructible, so that it stays usable while other thread-local and static objects are destroyed.
struct ThreadCache {
  std::array<FreeList, size_class(kLargestSmallBlock).index + 1> lists;
  size_t limit;  // Zero before the thread's first allocation and after its exit, when no block may be cached.
  bool opened;

  void drain() {
    for (FreeList& list : lists) {
      while (list.first != nullptr) std::free(std::exchange(list.first, list.first->next));
      list.bytes = 0;
    }
  }
};

constinit thread_local ThreadCache thread_cache{};

void open_thread_cache() {
  struct Closer {
    ~Closer() {
      thread_cache.limit = 0;
      thread_cache.drain();
    }
  };
  thread_local const Closer closer;
  thread_cache.limit = kCachedBytesPerClass;
  thread_cache.opened = true;
}

void* allocate_from_system(size_t bytes) {
  void* block = std::aligned_alloc(kAlignment, bytes);
  if (block == nullptr) out_of_memory(bytes);
  return block;
}

struct SharedArena {
  std::mutex mutex;
  detail::Arena arena;
  bool has_sweeper = false;
};

/// Never destroyed: static tensors may be freed after it would have been.
SharedArena& shared_arena() {
  static SharedArena& shared = *[] {
    pthread_atfork([] { shared_arena().mutex.lock(); }, [] { shared_arena().mutex.unlock(); },
                   [] {
                     shared_arena().has_sweeper = false;
                     shared_arena().mutex.unlock();
                   });
    return new SharedArena;
  }();
  return shared;
}

bool is_worth_sweeping(const detail::Arena& arena) { return arena.cached_bytes() >= detail::Arena::kHugeBlockBytes; }

/// Runs on a thread of its own, because a program that is done with its memory may never call the allocator again.
void sweep() {
  SharedArena& shared = shared_arena();
  while (true) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const std::scoped_lock lock(shared.mutex);
    shared.arena.release_idle_pages();
    shared.has_sweeper = is_worth_sweeping(shared.arena);
    if (!shared.has_sweeper) return;
  }
}

/// What the arena would hold, if blocks were reused.
constinit std::atomic<size_t> unpooled_bytes = 0;

[[gnu::noinline]] void* allocate_large(size_t bytes) {
  if (bytes > kLargestBlock) out_of_memory(bytes);
  if (!kReuseBlocks) {
    if (bytes > kLargestSmallBlock) unpooled_bytes += aligned(bytes);
    return allocate_from_system(aligned(bytes));
  }
  SharedArena& shared = shared_arena();
  const std::scoped_lock lock(shared.mutex);
  void* block = shared.arena.allocate(aligned(bytes));
  if (block == nullptr) out_of_memory(bytes);
  return block;
}

[[gnu::noinline]] void deallocate_large(void* block, size_t bytes) {
  SharedArena& shared = shared_arena();
  const std::scoped_lock lock(shared.mutex);
  shared.arena.deallocate(static_cast<std::byte*>(block), aligned(bytes));
  if (!shared.has_sweeper && is_worth_sweeping(shared.arena)) shared.has_sweeper = detail::start_detached_thread(sweep);
}

}  // namespace

void* detail::allocate(size_t bytes) {
  if (!kReuseBlocks || bytes > kLargestSmallBlock) return allocate_large(bytes);
  const SizeClass size = size_class(bytes);
  FreeList& list = thread_cache.lists[size.index];
  if (list.first == nullptr) [[unlikely]] {
    if (!thread_cache.opened) open_thread_cache();
    return allocate_from_system(size.bytes);
  }
  list.bytes -= size.bytes;
  return std::exchange(list.first, list.first->next);
}

void detail::deallocate(void* block, size_t bytes) noexcept {
  if (kReuseBlocks && bytes > kLargestSmallBlock) {
    deallocate_large(block, bytes);
    return;
  }
  if (!kReuseBlocks && block != nullptr && bytes > kLargestSmallBlock) unpooled_bytes -= aligned(bytes);
  ThreadCache& cache = thread_cache;
  const SizeClass size = size_class(std::min(bytes, kLargestSmallBlock));
  FreeList& list = cache.lists[size.index];
  if (list.bytes >= cache.limit) [[unlikely]] {
    std::free(block);
    return;
  }
  list.first = new (block) FreeBlock{list.first};
  list.bytes += size.bytes;
}

void release_cached_memory() {
  thread_cache.drain();
  SharedArena& shared = shared_arena();
  const std::scoped_lock lock(shared.mutex);
  shared.arena.trim();
}

size_t allocated_bytes() {
  SharedArena& shared = shared_arena();
  const std::scoped_lock lock(shared.mutex);
  return shared.arena.live_bytes() + unpooled_bytes;
}

}  // namespace pullback

// Memory for tensors, kernels' scratch space and the small objects made by every op.
#pragma once

#include <cstddef>

namespace pullback {

/// Returns cached memory to the operating system at once. Freed memory is otherwise kept until it has been idle for a
/// while, so that a repeating training step causes no page faults.
void release_cached_memory();

/// The bytes in live blocks, leaving out the small blocks that do not come from the arena.
size_t allocated_bytes();

namespace detail {

inline constexpr size_t kAlignment = 64;

/// Returns uninitialised memory aligned to `kAlignment`, or throws OutOfMemoryError.
void* allocate(size_t bytes);

/// `bytes` must be what was passed to `allocate`. Any thread may call it.
void deallocate(void* block, size_t bytes) noexcept;

/// A base class that makes `new` and `delete` use this allocator.
struct Pooled {
  static void* operator new(size_t bytes) { return allocate(bytes); }
  static void operator delete(void* block, size_t bytes) noexcept { deallocate(block, bytes); }
};

}  // namespace detail
}  // namespace pullback

// Memory for tensors, kernels' scratch space and the small objects made by every op.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace pullback {

inline constexpr size_t kAlignment = 64;

/// Returns uninitialised memory aligned to `kAlignment`, or throws OutOfMemoryError. Freed memory is kept for reuse,
/// so a training step that repeats causes no page faults.
void* allocate(size_t bytes);

/// `bytes` must be what was passed to `allocate`. Any thread may call it.
void deallocate(void* block, size_t bytes) noexcept;

/// Gives the memory that is kept for reuse back to the operating system.
void release_cached_memory();

/// The bytes in live blocks that are large enough for the arena, which all but tiny tensors are.
size_t allocated_bytes();

/// A base class that makes `new` and `delete` use this allocator.
struct Pooled {
  static void* operator new(size_t bytes) { return allocate(bytes); }
  static void operator delete(void* block, size_t bytes) noexcept { deallocate(block, bytes); }
};

/// An uninitialised array that lives for one scope.
template <class T>
  requires std::is_trivially_copyable_v<T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(static_cast<size_t>(count) * sizeof(T)), data_(static_cast<T*>(allocate(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { deallocate(data_, bytes_); }

  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  size_t bytes_;
  T* data_;
};

}  // namespace pullback

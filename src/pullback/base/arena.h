// The heap for large blocks.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace pullback::detail {

/// Carves blocks out of large mappings by best fit, and merges freed neighbours. Activations freed during a backward
/// pass so become the gradients of the same pass, which keeps the peak near the live size. Not thread-safe.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Returns null when the system has no memory left. `bytes` must be a positive multiple of the alignment wanted.
  std::byte* allocate(size_t bytes);
  void deallocate(std::byte* block, size_t bytes);

  /// Returns the pages of free blocks to the system.
  void trim();
  size_t live_bytes() const { return live_bytes_; }

 private:
  using FreeBlocks = std::map<std::byte*, size_t>;

  bool add_segment(size_t least);
  void unmap_free_segments();
  void insert_free(std::byte* block, size_t bytes);
  void erase_free(FreeBlocks::iterator block);

  std::map<std::byte*, size_t> segments_;
  FreeBlocks free_by_address_;
  std::set<std::pair<size_t, std::byte*>> free_by_size_;
  size_t live_bytes_ = 0;
};

}  // namespace pullback::detail

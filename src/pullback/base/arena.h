// The heap for large blocks.
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace pullback::detail {

/// Carves blocks out of large mappings by best fit, and merges freed neighbours. The memory of activations that a
/// backward pass frees is thus reused for its gradients, which keeps the peak near the live size. Not thread-safe.
///
/// Free pages are kept while they are likely to be used again, so that a repeating step causes no page faults. They go
/// back to the system in two ways. A huge block goes when it is freed, unless one of about its size was freed shortly
/// before it was made. Any other page goes when `release_idle_pages` has seen it unused for a while.
class Arena {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kHugeBlockBytes = 32 << 20;
  /// Bounds on how long a page may be idle before it is returned to the system. A page that is needed again after it
  /// was returned gets a longer stay the next time.
  static constexpr std::chrono::seconds kShortestStay{2}, kLongestStay{120};

  explicit Arena(Clock::time_point (*now)() = Clock::now) : now_(now) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Returns null when the system has no memory left. `bytes` must be a positive multiple of the alignment wanted.
  std::byte* allocate(size_t bytes);
  void deallocate(std::byte* block, size_t bytes);

  /// To be called about once a second.
  void release_idle_pages();
  /// Returns the pages of all free blocks to the system, and forgets which sizes recur.
  void trim();

  size_t live_bytes() const { return live_bytes_; }
  /// The approximate size of the resident memory that is in no live block.
  size_t cached_bytes() const { return resident_pages_ * kPageBytes - live_bytes_; }

 private:
  using FreeBlocks = std::map<std::byte*, size_t>;

  static constexpr size_t kPageBytes = 2 << 20;  ///< The size of a huge page.

  struct Page {
    bool resident = false;
    std::optional<Clock::time_point> idle_since;
    Clock::duration stay = kShortestStay;
  };

  struct Segment {
    size_t bytes;
    std::vector<Page> pages;  ///< Every page that the segment overlaps.
  };

  Page* page_at(std::byte* address);
  void note_use(std::byte* block, size_t bytes);
  bool size_recurs(size_t bytes);
  /// Returns to the system the pages that lie entirely within a free range. With `only_idle`, it returns only those
  /// that have been idle for their whole stay.
  void release_pages(std::byte* start, size_t bytes, bool only_idle);

  bool add_segment(size_t least);
  void unmap_free_segments();
  void insert_free(std::byte* block, size_t bytes);
  void erase_free(FreeBlocks::iterator block);

  Clock::time_point (*now_)();
  std::map<std::byte*, Segment> segments_;
  FreeBlocks free_by_address_;
  std::set<std::pair<size_t, std::byte*>> free_by_size_;
  std::map<size_t, Clock::time_point> huge_sizes_freed_;
  std::set<std::byte*> recurring_blocks_;  ///< Live huge blocks whose size had been used before.
  size_t live_bytes_ = 0;
  size_t resident_pages_ = 0;
};

}  // namespace pullback::detail

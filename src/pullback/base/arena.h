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

/// Carves blocks out of large mappings by best fit, and merges freed neighbours. Activations freed during a backward
/// pass so become the gradients of the same pass, which keeps the peak near the live size. Not thread-safe.
///
/// Free pages are kept while they are likely to be used again, so that a repeating step causes no page faults. They go
/// back to the system in two ways. A huge block goes when it is freed, unless one of about its size was freed shortly
/// before it was made. Any other page goes when `release_idle_pages` has seen it unused for a while.
class Arena {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kHugeBlockBytes = 32 << 20;
  /// How long a page may be idle. One that is needed again after it went back may then stay for longer.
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
  /// About how much memory it holds that is in no live block.
  size_t cached_bytes() const { return resident_pages_ * kPageBytes - live_bytes_; }

 private:
  using FreeBlocks = std::map<std::byte*, size_t>;

  static constexpr size_t kPageBytes = 2 << 20;  ///< Of a huge page.

  struct Page {
    bool resident = false;
    std::optional<Clock::time_point> idle_since;
    Clock::duration stay = kShortestStay;
  };

  struct Segment {
    size_t bytes;
    std::vector<Page> pages;  ///< All that it overlaps.
  };

  Page* page_at(std::byte* address);
  void note_use(std::byte* block, size_t bytes);
  bool size_recurs(size_t bytes);
  /// Of the pages that lie wholly in a free range, returns those that have had their stay, or else all.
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

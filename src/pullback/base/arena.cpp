#include "pullback/base/arena.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>

#include "pullback/base/platform/pages.h"

namespace pullback::detail {
namespace {

// A segment takes only address space until it is touched. The larger it is, the more blocks can merge.
constexpr size_t kSegmentBytes = size_t{1} << 30;

}  // namespace

Arena::~Arena() {
  for (const auto& [start, segment] : segments_) unmap_pages(start, segment.bytes);
}

std::byte* Arena::allocate(size_t bytes) {
  auto best = free_by_size_.lower_bound({bytes, nullptr});
  if (best == free_by_size_.end()) {
    if (!add_segment(bytes)) return nullptr;
    best = free_by_size_.lower_bound({bytes, nullptr});
  }
  const auto [size, block] = *best;
  erase_free(free_by_address_.find(block));
  if (size > bytes) insert_free(block + bytes, size - bytes);
  live_bytes_ += bytes;
  note_use(block, bytes);
  if (bytes >= kHugeBlockBytes && size_recurs(bytes)) recurring_blocks_.insert(block);
  return block;
}

void Arena::deallocate(std::byte* block, size_t bytes) {
  live_bytes_ -= bytes;
  if (bytes >= kHugeBlockBytes) {
    huge_sizes_freed_[bytes] = now_();
    if (recurring_blocks_.erase(block) == 0) release_pages(block, bytes, false);
  }
  // Two mappings may happen to touch, but a block must not span them: they are unmapped one by one.
  if (const auto next = free_by_address_.find(block + bytes);
      next != free_by_address_.end() && !segments_.contains(next->first)) {
    bytes += next->second;
    erase_free(next);
  }
  if (const auto after = free_by_address_.lower_bound(block);
      after != free_by_address_.begin() && !segments_.contains(block)) {
    if (const auto previous = std::prev(after); previous->first + previous->second == block) {
      block = previous->first;
      bytes += previous->second;
      erase_free(previous);
    }
  }
  insert_free(block, bytes);
}

void Arena::release_idle_pages() {
  for (const auto& [block, bytes] : free_by_address_) release_pages(block, bytes, true);
}

void Arena::trim() {
  huge_sizes_freed_.clear();
  recurring_blocks_.clear();
  unmap_free_segments();
  for (const auto& [block, bytes] : free_by_address_) {
    release_pages(block, bytes, false);
    // The ends of a block need not be whole huge pages.
    discard_pages(block, bytes);
  }
}

Arena::Page* Arena::page_at(std::byte* address) {
  auto& [start, segment] = *std::prev(segments_.upper_bound(address));
  return &segment.pages[reinterpret_cast<uintptr_t>(address) / kPageBytes -
                        reinterpret_cast<uintptr_t>(start) / kPageBytes];
}

void Arena::note_use(std::byte* block, size_t bytes) {
  const size_t count = (reinterpret_cast<uintptr_t>(block) % kPageBytes + bytes + kPageBytes - 1) / kPageBytes;
  for (Page& page : std::span(page_at(block), count)) {
    if (!page.resident) {
      // The page was returned too early, so its next stay is three times as long as it was idle this time.
      const Clock::duration wait = page.idle_since ? now_() - *page.idle_since : Clock::duration();
      page.stay =
          wait > kLongestStay ? kShortestStay : std::clamp<Clock::duration>(3 * wait, kShortestStay, kLongestStay);
      page.resident = true;
      ++resident_pages_;
    }
    page.idle_since.reset();
  }
}

bool Arena::size_recurs(size_t bytes) {
  std::erase_if(huge_sizes_freed_, [oldest = now_() - kLongestStay](const auto& each) { return each.second < oldest; });
  const auto similar = huge_sizes_freed_.lower_bound(bytes / 3 * 2);
  return similar != huge_sizes_freed_.end() && similar->first <= bytes / 2 * 3;
}

void Arena::release_pages(std::byte* start, size_t bytes, bool only_idle) {
  const size_t to_page_start = -reinterpret_cast<uintptr_t>(start) % kPageBytes;
  if (bytes < to_page_start + kPageBytes) return;
  const Clock::time_point now = now_();
  std::byte* address = start + to_page_start;
  for (Page& page : std::span(page_at(address), (bytes - to_page_start) / kPageBytes)) {
    if (page.resident && only_idle && !page.idle_since) page.idle_since = now;
    if (page.resident && (!only_idle || now - *page.idle_since >= page.stay)) {
      discard_pages(address, kPageBytes);
      page.resident = false;
      --resident_pages_;
    }
    address += kPageBytes;
  }
}

bool Arena::add_segment(size_t least) {
  unmap_free_segments();
  for (const size_t bytes : {std::max(least, kSegmentBytes), least}) {
    if (std::byte* start = map_pages(bytes)) {
      segments_.emplace(start, Segment{bytes, std::vector<Page>(bytes / kPageBytes + 2)});
      insert_free(start, bytes);
      return true;
    }
  }
  return false;
}

void Arena::unmap_free_segments() {
  std::erase_if(segments_, [&](const auto& segment) {
    const auto block = free_by_address_.find(segment.first);
    if (block == free_by_address_.end() || block->second != segment.second.bytes) return false;
    erase_free(block);
    resident_pages_ -= std::ranges::count(segment.second.pages, true, &Page::resident);
    unmap_pages(segment.first, segment.second.bytes);
    return true;
  });
}

void Arena::insert_free(std::byte* block, size_t bytes) {
  free_by_address_.emplace(block, bytes);
  free_by_size_.emplace(bytes, block);
}

void Arena::erase_free(FreeBlocks::iterator block) {
  free_by_size_.erase({block->second, block->first});
  free_by_address_.erase(block);
}

}  // namespace pullback::detail

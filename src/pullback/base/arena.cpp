#include "pullback/base/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace pullback::detail {
namespace {

// Only address space until it is touched. The larger a segment, the more blocks can merge.
constexpr size_t kSegmentBytes = size_t{1} << 30;

std::byte* map_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  madvise(pages, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(pages);
}

}  // namespace

Arena::~Arena() {
  for (const auto& [start, bytes] : segments_) munmap(start, bytes);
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
  return block;
}

void Arena::deallocate(std::byte* block, size_t bytes) {
  live_bytes_ -= bytes;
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

void Arena::trim() {
  unmap_free_segments();
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (const auto& [block, bytes] : free_by_address_) {
    const size_t to_page_start = -reinterpret_cast<uintptr_t>(block) % page;
    if (bytes > to_page_start) madvise(block + to_page_start, (bytes - to_page_start) / page * page, MADV_DONTNEED);
  }
}

bool Arena::add_segment(size_t least) {
  unmap_free_segments();
  for (const size_t bytes : {std::max(least, kSegmentBytes), least}) {
    if (std::byte* start = map_pages(bytes)) {
      segments_.emplace(start, bytes);
      insert_free(start, bytes);
      return true;
    }
  }
  return false;
}

void Arena::unmap_free_segments() {
  std::erase_if(segments_, [&](const auto& segment) {
    const auto block = free_by_address_.find(segment.first);
    if (block == free_by_address_.end() || block->second != segment.second) return false;
    erase_free(block);
    munmap(segment.first, segment.second);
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

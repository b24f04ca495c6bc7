#include "pullback/base/platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "pullback/base/parallel.h"
#include "pullback/base/platform/numa.h"

namespace pullback::detail {

std::byte* map_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  madvise(pages, bytes, MADV_HUGEPAGE);
  interleave_pages(pages, bytes, nodes_for_team(num_threads()));
  return static_cast<std::byte*>(pages);
}

void unmap_pages(std::byte* start, size_t bytes) { munmap(start, bytes); }

void discard_pages(std::byte* start, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t to_page_start = -reinterpret_cast<uintptr_t>(start) % page;
  if (bytes > to_page_start) madvise(start + to_page_start, (bytes - to_page_start) / page * page, MADV_DONTNEED);
}

}  // namespace pullback::detail

// Memory straight from the operating system.
#pragma once

#include <cstddef>

namespace pullback::detail {

/// Reserves address space, and asks that it be backed by huge pages from all the team's NUMA nodes once it is touched.
/// Null if there is none left.
std::byte* map_pages(size_t bytes);
void unmap_pages(std::byte* start, size_t bytes);

/// Gives the pages that lie wholly in a range back to the system. The range stays mapped, and loses its contents.
void discard_pages(std::byte* start, size_t bytes);

}  // namespace pullback::detail

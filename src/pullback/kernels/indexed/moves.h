// The vector loops that move scattered rows. Each runs on the calling thread, makes its moves in order, and prefetches
// the rows of later ones.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "pullback/kernels/indexed/indexed.h"

namespace pullback::kernels {

/// Where a row starts in the target and in the source, in elements.
struct RowMove {
  int64_t to;
  int64_t from;
};

struct ScaledRowMove : RowMove {
  double scale;
};

/// Moves are listed this many at a time, so that the list stays in the L1 cache.
inline constexpr int64_t kMovesPerBatch = 512;

/// How many rows to prefetch ahead, so that some tens of cache lines are on their way.
constexpr int64_t rows_ahead(int64_t row_bytes) { return std::clamp<int64_t>(4096 / (row_bytes + 1), 2, 24); }

/// Fetches only the start of a long row. The processor finds the rest itself.
[[gnu::always_inline]] inline void prefetch_row(const void* row, int64_t bytes) {
  constexpr int64_t kLine = 64;
  const auto* const first = static_cast<const std::byte*>(row);
  const int64_t fetched = std::min(bytes, 16 * kLine);
  for (int64_t i = 0; i < fetched; i += kLine) __builtin_prefetch(first + i);
  __builtin_prefetch(first + fetched - 1);
}

/// Rows have `length` elements of `item_bytes` each.
void copy_rows(std::span<const RowMove> moves, int64_t length, int64_t item_bytes, void* target, const void* source);

/// `T` is float or double.
template <class T>
void combine_rows(Combine combine, std::span<const RowMove> moves, int64_t length, T* target, const T* source);

template <class T>
void add_scaled_rows(std::span<const ScaledRowMove> moves, int64_t length, T* target, const T* source);

}  // namespace pullback::kernels

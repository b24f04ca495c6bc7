#include "pullback/kernels/loops/tiling.h"

#include <algorithm>
#include <cstdlib>

namespace pullback::kernels {
namespace {

/// Rows at least this long are run one at a time, which lets operands with gaps between rows be used in place.
constexpr int64_t kLongRow = 128;
constexpr int64_t kSquareSide = 32;

/// If an input has a smaller stride along an outer loop than along the innermost, makes that loop the second innermost.
bool raise_transposed_loop(LoopNest& nest, size_t operands) {
  for (size_t input = 1; input < operands; ++input) {
    Loop* closest = nest.begin();
    for (Loop& loop : nest) {
      if (loop.strides[input] != 0 && std::abs(loop.strides[input]) < std::abs(closest->strides[input]))
        closest = &loop;
    }
    if (closest != nest.begin()) {
      std::rotate(nest.begin() + 1, closest, closest + 1);
      return true;
    }
  }
  return false;
}

}  // namespace

Tiling::Tiling(Extents shape, std::span<const int64_t* const> strides, Buffers buffers)
    : tiles_(make_nest(shape, strides)), elements_(count_points(tiles_)) {
  if (elements_ == 0) return;
  sort_loops(tiles_, 0);
  merge_loops(tiles_, 2);
  const bool transposed = raise_transposed_loop(tiles_, strides.size());
  columns_ = tiles_[0];
  rows_ = tiles_[1];
  const bool is_direct =
      buffers != Buffers::always && columns_.strides[0] == 1 &&
      std::ranges::all_of(columns_.strides, [](int64_t stride) { return stride == 0 || stride == 1; });
  const int64_t longest = is_direct ? kLongTileElements : kTileElements;
  tile_columns_ = std::min(columns_.size, transposed ? kTileElements / std::min(rows_.size, kSquareSide) : longest);
  if (transposed || columns_.size < kLongRow) tile_rows_ = std::min(rows_.size, kTileElements / tile_columns_);
  if (buffers == Buffers::never && !transposed) tile_rows_ = std::min(rows_.size, longest / tile_columns_);
  tiles_[0] = columns_.in_pieces(tile_columns_);
  tiles_[1] = rows_.in_pieces(tile_rows_);
}

}  // namespace pullback::kernels

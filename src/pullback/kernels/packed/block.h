// The unit of work of a packed product.
#pragma once

#include <algorithm>

#include "pullback/kernels/gemm/lookahead.h"
#include "pullback/kernels/packed/product.h"

namespace pullback::kernels {

/// Some rows of one strip of the result, and one layer of the terms of their sums. The layers of a strip run in order.
struct PackedBlock {
  int64_t strip = 0;
  int64_t first_group = 0;
  int64_t groups = 0;
  int64_t first_row = 0;
  int64_t rows = 0;

  int64_t first_column() const { return strip * kTileSide; }
  int64_t columns(const PackedProduct& p) const { return std::min(kTileSide, p.width() - first_column()); }
  int64_t depth(const PackedProduct& p) const {
    return std::min(groups * kTileSide, p.depth() - first_group * kTileSide);
  }
  bool is_last_layer(const PackedProduct& p) const { return (first_group + groups) * kTileSide >= p.depth(); }
  bool accumulates(const PackedProduct& p) const { return p.accumulate || first_group > 0; }
  float* out(const PackedProduct& p) const { return p.out + first_row * p.width() + first_column(); }
  const float* bias(const PackedProduct& p) const {
    return p.bias != nullptr && first_group == 0 ? p.bias + first_column() : nullptr;
  }
  int64_t tile_index(const PackedProduct& p, int64_t group) const { return p.tile_index(strip, first_group + group); }

  /// Fetches the block's tiles in the course of `steps` steps.
  Lookahead lookahead(const PackedProduct& p, int64_t steps) const {
    if (groups == 0) return {};
    const int64_t bytes = p.weight.tile_bytes(), stride = (tile_index(p, 1) - tile_index(p, 0)) * bytes;
    return {Matrix<const uint8_t>{p.weight.tile(tile_index(p, 0)), stride, 1}, groups, bytes, steps};
  }
};

}  // namespace pullback::kernels

// The quantised form of what is multiplied with a quantised weight.
#pragma once

#include "pullback/kernels/packed/layout.h"

namespace pullback::kernels {

/// AVX2 multiplies unsigned bytes by signed ones and adds each pair of products, with saturation at 16 bits. The
/// magnitudes of a pair of an input's integers add up to at most this, so that no pair saturates.
inline constexpr int kMostPairSum = INT16_MAX / UINT8_MAX;

/// The terms of one row that meet one tile. They are `scale * integers`.
struct alignas(16) InputGroup {
  std::array<int8_t, kTileSide> integers;
  float scale;
  /// A tile's bytes exceed its integers by 128, so a sum starts at -128 times the sum of the group's integers.
  int32_t start;
  /// The same for each half (see layout.h), modulo 2^16.
  std::array<uint16_t, 2> half_starts;
};

/// All the rows of a product's input.
struct QuantisedRows {
  InputGroup* groups;  ///< [the groups of a row, rows]
  float* common;       ///< Each row's dot product with the weight's common part.
};

}  // namespace pullback::kernels

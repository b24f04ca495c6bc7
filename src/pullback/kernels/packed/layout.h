// How a frozen weight lies in memory. One copy serves the product with the weight and that with its transpose.
//
// The weight, [outputs, inputs], is padded with zeros and cut into square tiles, which are stored row by row.
//
// A tile of floats holds its elements as [input][output].
//
// Element [n, k] of a quantised weight is
//
//     output_scale[n] * input_scale[k] * tile_scale * integer[n, k] + output_common[n] * input_common[k].
//
// A scale that varies along a sum is moved to the other operand, so the same scales serve both products. The *common
// part* is a direction that all rows share. It is half of the squared norm of some embedding tables, and 0 in most
// other weights.
//
// The integers lie in patches of 4 outputs by 4 inputs, as [input / 4][output / 4][output % 4][input % 4]: a 32-bit
// lane holds four terms of one sum, and a shuffle within each patch gives the same for the transposed product. int8
// stores each integer plus 128. int4 stores a table number for each patch, and for each integer its entry in that
// table.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// Exported programs store these numbers, so they must not change.
enum class WeightFormat : uint8_t { float32, bfloat16, float16, int8, int4 };

inline constexpr int64_t kTileSide = 64;
inline constexpr int64_t kTileSize = kTileSide * kTileSide;
inline constexpr int64_t kPatchSide = 4;
inline constexpr int64_t kPatchSize = kPatchSide * kPatchSide;
inline constexpr int64_t kPatchesPerSide = kTileSide / kPatchSide;
inline constexpr int64_t kPatchesPerTile = kPatchesPerSide * kPatchesPerSide;
inline constexpr int kIntegerOffset = 128;

// Without VNNI, the quickest way to multiply bytes sums them in 16-bit lanes. Each lane takes a *half* of a tile's 64
// terms: those whose index modulo 4 is 0 or 1, or else the others. The integers of both operands are scaled so that the
// Euclidean norm of every half is within these limits. By the Cauchy-Schwarz inequality, no sum can then overflow.
inline constexpr int kMostWeightNorm = 208;
inline constexpr int kMostInputNorm = INT16_MAX / kMostWeightNorm;

constexpr bool is_quantised(WeightFormat format) { return format >= WeightFormat::int8; }

/// The position in a quantised tile of the integer for an output and an input.
constexpr int64_t patch_position(int64_t output, int64_t input) {
  return input / kPatchSide * kPatchSide * kTileSide + output * kPatchSide + input % kPatchSide;
}

/// An int4 tile starts with its entries, two to a byte: the low nibbles are the first half of the tile, and the high
/// nibbles the second. The table numbers follow.
inline constexpr int64_t kNibbleBytes = kTileSize / 2;

using Int4Table = std::array<uint8_t, 16>;

/// A patch's table number is its integer of the largest magnitude, plus 128, and its table holds these shares of that
/// integer. They come from Lloyd's algorithm on patches drawn from Student's t with 12 degrees of freedom.
inline constexpr std::array<double, 16> kInt4Shares = {
    -0.883, -0.701, -0.549, -0.419, -0.303, -0.197, -0.096, 0.0, 0.092, 0.187, 0.287, 0.394, 0.512, 0.646, 0.806, 1.0};

/// The entries are integers plus 128.
alignas(64) inline constexpr std::array<Int4Table, 256> kInt4Tables = [] {
  std::array<Int4Table, 256> tables{};
  for (int number = 0; number < 256; ++number) {
    for (size_t i = 0; i < kInt4Shares.size(); ++i) {
      const double entry = (number - kIntegerOffset) * kInt4Shares[i] + kIntegerOffset;
      tables[number][i] = static_cast<uint8_t>(static_cast<int>(2 * entry + 1) / 2);
    }
  }
  return tables;
}();

/// The integer at a position of a quantised tile, plus 128.
constexpr uint8_t stored_byte(WeightFormat format, const uint8_t* tile, int64_t position) {
  if (format == WeightFormat::int8) return tile[position];
  const int entry = position < kNibbleBytes ? tile[position] & 15 : tile[position - kNibbleBytes] >> 4;
  return kInt4Tables[tile[kNibbleBytes + position / kPatchSize]][entry];
}

/// Where the parts of a packed weight lie, in bytes from its start. The tiles come first, and the rest is float32.
struct PackedLayout {
  WeightFormat format;
  int64_t outputs;
  int64_t inputs;

  constexpr int64_t output_tiles() const { return count_steps(outputs, kTileSide); }
  constexpr int64_t input_tiles() const { return count_steps(inputs, kTileSide); }
  constexpr int64_t tile_bytes() const {
    if (format == WeightFormat::int4) return kNibbleBytes + kPatchesPerTile;
    return kTileSize * (format == WeightFormat::int8 ? 1 : format == WeightFormat::float32 ? 4 : 2);
  }
  constexpr int64_t tile_index(int64_t output_tile, int64_t input_tile) const {
    return output_tile * input_tiles() + input_tile;
  }
  constexpr int64_t output_scales_at() const { return output_tiles() * input_tiles() * tile_bytes(); }
  constexpr int64_t input_scales_at() const { return output_scales_at() + output_tiles() * kTileSide * 4; }
  constexpr int64_t output_common_at() const { return input_scales_at() + input_tiles() * kTileSide * 4; }
  constexpr int64_t input_common_at() const { return output_common_at() + output_tiles() * kTileSide * 4; }
  constexpr int64_t tile_scales_at() const { return input_common_at() + input_tiles() * kTileSide * 4; }
  constexpr int64_t bytes() const {
    return is_quantised(format) ? tile_scales_at() + output_tiles() * input_tiles() * 4 : output_scales_at();
  }
};

/// What a quantised weight stores for each of its outputs, or for each of its inputs.
struct AxisFactors {
  const float* scales;
  const float* common;
};

/// A packed weight. `data` is aligned for floats. Any bytes are safe to read as one.
struct PackedMatrix : PackedLayout {
  const uint8_t* data;

  const uint8_t* tile(int64_t index) const { return data + index * tile_bytes(); }
  const float* floats_at(int64_t offset) const { return reinterpret_cast<const float*>(data + offset); }
  /// From the given output on.
  AxisFactors output_factors(int64_t first) const {
    return {floats_at(output_scales_at()) + first, floats_at(output_common_at()) + first};
  }
  AxisFactors input_factors() const { return {floats_at(input_scales_at()), floats_at(input_common_at())}; }
  const float* tile_scales() const { return floats_at(tile_scales_at()); }
};

}  // namespace pullback::kernels

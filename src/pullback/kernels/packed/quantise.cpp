// The scales of outputs and inputs give every row and column about the same norm, so that one scale suits a whole tile.
// An input whose weights are small usually has large activations, and its scale, which the product moves to them,
// shrinks those outliers too.
#include "pullback/kernels/packed/quantise.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/copy.h"

namespace pullback::kernels {
namespace {

/// A band is one row of tiles, as floats.
class Band {
 public:
  explicit Band(const PackedLayout& layout)
      : layout_(layout), width_(layout.input_tiles() * kTileSide), elements_(kTileSide * width_) {}

  int64_t width() const { return width_; }
  float* row(int64_t n) const { return elements_.data() + n * width_; }

  void load(const Strided& weight, int64_t band) const {
    const int64_t shape[] = {std::min(kTileSide, layout_.outputs - band * kTileSide), layout_.inputs};
    const int64_t strides[] = {width_, 1};
    if (shape[0] * shape[1] < kTileSide * width_) std::fill_n(row(0), kTileSide * width_, 0.0F);
    auto* const first =
        static_cast<char*>(weight.data) + band * kTileSide * weight.strides[0] * item_size(weight.dtype);
    copy(Extents(shape), {row(0), DType::float32, strides}, {first, weight.dtype, weight.strides});
  }

 private:
  PackedLayout layout_;
  int64_t width_;
  Scratch<float> elements_;
};

/// Divides a row by its root mean square, and returns that. A row that is not finite becomes zeros, and gives NaN.
float normalise_row(float* row, int64_t width) {
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t k = 0; k < width; ++k) squares += static_cast<double>(row[k]) * row[k];
  const auto scale = static_cast<float>(std::sqrt(squares / static_cast<double>(std::max<int64_t>(width, 1))));
  if (!std::isnormal(scale)) {
    std::fill_n(row, width, 0.0F);
    return std::isfinite(scale) ? 0 : std::numeric_limits<float>::quiet_NaN();
  }
  const float inverse = 1 / scale;
#pragma omp simd
  for (int64_t k = 0; k < width; ++k) row[k] *= inverse;
  return scale;
}

/// Removes from a row its part along `direction`, which is a unit vector, and returns the length of that part.
float remove_direction(float* row, const float* direction, int64_t width) {
  float length = 0;
#pragma omp simd reduction(+ : length)
  for (int64_t k = 0; k < width; ++k) length += row[k] * direction[k];
#pragma omp simd
  for (int64_t k = 0; k < width; ++k) row[k] -= length * direction[k];
  return length;
}

struct ColumnMoments {
  std::vector<float> means;
  std::vector<float> mean_squares;
};

/// The moments of the normalised rows, after `common` is removed from them unless it is null. Each band has its own
/// sums, so that the result does not depend on the threads.
ColumnMoments column_moments(const PackedLayout& layout, const Strided& weight, const float* common) {
  const int64_t bands = layout.output_tiles(), width = layout.input_tiles() * kTileSide;
  std::vector<float> band_sums(2 * bands * width);
  parallel_for(bands, 1, [&](int64_t begin, int64_t end) {
    const Band band(layout);
    for (int64_t i = begin; i < end; ++i) {
      band.load(weight, i);
      float* const sums = band_sums.data() + 2 * i * width;
      for (int64_t n = 0; n < kTileSide; ++n) {
        float* const row = band.row(n);
        if (common != nullptr) remove_direction(row, common, width);
        normalise_row(row, width);
#pragma omp simd
        for (int64_t k = 0; k < width; ++k) {
          sums[k] += row[k];
          sums[width + k] += row[k] * row[k];
        }
      }
    }
  });
  ColumnMoments moments{std::vector<float>(width), std::vector<float>(width)};
  const auto rows = static_cast<float>(layout.outputs);
  for (int64_t i = 0; i < bands; ++i) {
    for (int64_t k = 0; k < width; ++k) {
      moments.means[k] += band_sums[2 * i * width + k] / rows;
      moments.mean_squares[k] += band_sums[(2 * i + 1) * width + k] / rows;
    }
  }
  return moments;
}

/// Writes the direction of the mean row if that is a large part of the rows, and otherwise zeros. Returns which.
bool find_common_direction(const std::vector<float>& means, float* direction) {
  constexpr float kLeastShare = 0.1F;
  const float squares = std::inner_product(means.begin(), means.end(), means.begin(), 0.0F);
  const bool is_large = squares > kLeastShare * static_cast<float>(means.size());
  const float factor = is_large ? 1 / std::sqrt(squares) : 0;
  std::ranges::transform(means, direction, [factor](float mean) { return mean * factor; });
  return is_large;
}

using TileOfFloats = std::array<float, kTileSize>;
using TileOfBytes = std::array<uint8_t, kTileSize>;

/// The largest norm of any half (see layout.h) of a row or a column of a tile that is in the order of patches.
float largest_half_norm(const TileOfFloats& tile) {
  constexpr int64_t kLine = kPatchSide * kTileSide;
  std::array<float, kLine> along_inputs{};
  float largest = 0;
  for (int64_t line = 0; line < kTileSize; line += kLine) {
    std::array<float, kPatchSize> along_outputs{};
    for (int64_t patch = 0; patch < kLine; patch += kPatchSize) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kPatchSize; ++i) {
        const float square = tile[line + patch + i] * tile[line + patch + i];
        along_inputs[patch + i] += square;
        along_outputs[i] += square;
      }
    }
    for (int64_t k = 0; k < kPatchSide; ++k) {
      largest =
          std::max({largest, along_outputs[k] + along_outputs[k + 4], along_outputs[k + 8] + along_outputs[k + 12]});
    }
  }
  for (int64_t i = 0; i < kLine; i += 2) largest = std::max(largest, along_inputs[i] + along_inputs[i + 1]);
  return std::sqrt(largest);
}

float largest_magnitude(const TileOfFloats& tile) {
  std::array<float, kPatchSize> largest{};
  for (int64_t patch = 0; patch < kTileSize; patch += kPatchSize) {
    for (int64_t i = 0; i < kPatchSize; ++i) largest[i] = std::max(largest[i], std::abs(tile[patch + i]));
  }
  return std::ranges::max(largest);
}

void round_to_bytes(const TileOfFloats& tile, float scale, uint8_t* bytes) {
  const float inverse = scale > 0 ? 1 / scale : 0;
#pragma omp simd
  for (int64_t i = 0; i < kTileSize; ++i) {
    // The sum is positive, so truncation rounds it.
    bytes[i] = static_cast<uint8_t>(static_cast<int>(tile[i] * inverse + (kIntegerOffset + 0.5F)));
  }
}

/// For each table and each integer plus 128, the position of the nearest entry.
const auto& nearest_entries() {
  static const auto nearest = [] {
    std::vector<std::array<uint8_t, 256>> positions(kInt4Tables.size());
    for (size_t number = 0; number < positions.size(); ++number) {
      const Int4Table& table = kInt4Tables[number];
      for (int value = 0; value < 256; ++value) {
        // Ties go towards zero.
        const auto distance = [value](int entry) {
          return 256 * std::abs(entry - value) + std::abs(entry - kIntegerOffset);
        };
        positions[number][value] = std::ranges::min_element(table, {}, distance) - table.begin();
      }
    }
    return positions;
  }();
  return nearest;
}

/// Writes an int4 tile, and the integers that it stands for.
void encode_int4(const TileOfBytes& bytes, uint8_t* out, TileOfFloats& integers) {
  const auto& nearest = nearest_entries();
  std::fill_n(out, kNibbleBytes, 0);
  for (int64_t first = 0; first < kTileSize; first += kPatchSize) {
    uint8_t least = UINT8_MAX, most = 0;
    for (int64_t i = 0; i < kPatchSize; ++i) {
      least = std::min(least, bytes[first + i]);
      most = std::max(most, bytes[first + i]);
    }
    const uint8_t number = least + most < 2 * kIntegerOffset ? least : most;
    out[kNibbleBytes + first / kPatchSize] = number;
    const uint8_t* const positions = nearest[number].data();
    uint8_t* const nibbles = out + first % kNibbleBytes;
    const int shift = first < kNibbleBytes ? 0 : 4;
    for (int64_t i = 0; i < kPatchSize; ++i) {
      const uint8_t position = positions[bytes[first + i]];
      nibbles[i] |= position << shift;
      integers[first + i] = static_cast<float>(kInt4Tables[number][position] - kIntegerOffset);
    }
  }
}

/// Writes the tile whose first column in the band is `left`, and returns its scale.
float quantise_tile(WeightFormat format, const Band& band, int64_t left, uint8_t* out) {
  TileOfFloats tile;
  for (int64_t n = 0; n < kTileSide; ++n) {
    for (int64_t k = 0; k < kTileSide; k += kPatchSide) {
      std::memcpy(&tile[patch_position(n, k)], band.row(n) + left + k, kPatchSide * sizeof(float));
    }
  }
  const float largest = largest_magnitude(tile);
  // Below this, squares underflow. The elements of a normalised row are about 1, so such a tile counts for nothing.
  constexpr float kNegligible = 1e-15F;
  // Rounding the 32 elements of a half adds less than 3 to its norm.
  float scale =
      largest < kNegligible ? 0 : std::max(largest / INT8_MAX, largest_half_norm(tile) / (kMostWeightNorm - 3));
  if (format == WeightFormat::int8) {
    round_to_bytes(tile, scale, out);
    return scale;
  }
  // Rounding to a table may add more, so the norms are checked afterwards.
  constexpr float kMargin = 1.03F;
  for (TileOfFloats integers;;) {
    scale *= kMargin;
    TileOfBytes bytes;
    round_to_bytes(tile, scale, bytes.data());
    encode_int4(bytes, out, integers);
    if (largest_half_norm(integers) <= kMostWeightNorm) return scale;
  }
}

}  // namespace

void quantise_matrix(const PackedLayout& layout, const Strided& weight, uint8_t* out) {
  const auto floats_at = [out](int64_t offset) { return reinterpret_cast<float*>(out + offset); };
  float* const output_scales = floats_at(layout.output_scales_at());
  float* const input_scales = floats_at(layout.input_scales_at());
  float* const output_common = floats_at(layout.output_common_at());
  float* const input_common = floats_at(layout.input_common_at());
  float* const tile_scales = floats_at(layout.tile_scales_at());

  ColumnMoments moments = column_moments(layout, weight, nullptr);
  const bool has_common_part = find_common_direction(moments.means, input_common);
  if (has_common_part) moments = column_moments(layout, weight, input_common);
  std::vector<float> inverses(moments.mean_squares.size());
  for (size_t k = 0; k < inverses.size(); ++k) {
    input_scales[k] = std::sqrt(moments.mean_squares[k]);
    inverses[k] = input_scales[k] > 0 ? 1 / input_scales[k] : 0;
  }

  parallel_for(layout.output_tiles(), 1, [&](int64_t begin, int64_t end) {
    const Band band(layout);
    const int64_t width = band.width();
    for (int64_t i = begin; i < end; ++i) {
      band.load(weight, i);
      for (int64_t n = 0; n < kTileSide; ++n) {
        float* const row = band.row(n);
        output_common[i * kTileSide + n] = has_common_part ? remove_direction(row, input_common, width) : 0;
#pragma omp simd
        for (int64_t k = 0; k < width; ++k) row[k] *= inverses[k];
        output_scales[i * kTileSide + n] = normalise_row(row, width);
      }
      for (int64_t j = 0; j < layout.input_tiles(); ++j) {
        const int64_t index = layout.tile_index(i, j);
        tile_scales[index] = quantise_tile(layout.format, band, j * kTileSide, out + index * layout.tile_bytes());
      }
    }
  });
}

}  // namespace pullback::kernels

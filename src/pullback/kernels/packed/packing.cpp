#include "pullback/kernels/packed/packing.h"

#include <algorithm>

#include "pullback/base/half.h"
#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/packed/quantise.h"

namespace pullback::kernels {
namespace {

/// `Bits` is an integer as wide as the floats.
template <class Bits>
void copy_to_tiles(const PackedLayout& layout, const Strided& weight, uint8_t* out) {
  const int64_t across = layout.input_tiles(), output_stride = weight.strides[0], input_stride = weight.strides[1];
  parallel_for(layout.output_tiles() * across, grain_for(kTileSize), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t top = index / across * kTileSide, left = index % across * kTileSide;
      const int64_t outputs = std::min(kTileSide, layout.outputs - top);
      const int64_t inputs = std::min(kTileSide, layout.inputs - left);
      const Bits* const from = static_cast<const Bits*>(weight.data) + top * output_stride + left * input_stride;
      Bits* const tile = reinterpret_cast<Bits*>(out) + index * kTileSize;
      if (outputs * inputs < kTileSize) std::fill_n(tile, kTileSize, 0);
      for (int64_t n = 0; n < outputs; ++n) {
#pragma GCC unroll 8
        for (int64_t k = 0; k < inputs; ++k) tile[k * kTileSide + n] = from[n * output_stride + k * input_stride];
      }
    }
  });
}

template <class T>
void unpack_float_row(const PackedMatrix& weight, int64_t row, float* out) {
  const T* const first = reinterpret_cast<const T*>(weight.tile(weight.tile_index(row / kTileSide, 0)));
  for (int64_t k = 0; k < weight.inputs; ++k) out[k] = first[k * kTileSide + row % kTileSide];
}

void unpack_quantised_row(const PackedMatrix& weight, int64_t row, float* out) {
  const AxisFactors output = weight.output_factors(row), inputs = weight.input_factors();
  for (int64_t left = 0; left < weight.inputs; left += kTileSide) {
    const int64_t index = weight.tile_index(row / kTileSide, left / kTileSide);
    const uint8_t* const tile = weight.tile(index);
    const float scale = *output.scales * weight.tile_scales()[index];
    for (int64_t k = 0; k < std::min(kTileSide, weight.inputs - left); ++k) {
      const int integer = stored_byte(weight.format, tile, patch_position(row % kTileSide, k)) - kIntegerOffset;
      out[left + k] =
          static_cast<float>(integer) * inputs.scales[left + k] * scale + *output.common * inputs.common[left + k];
    }
  }
}

}  // namespace

void pack_matrix(const PackedLayout& layout, const Strided& weight, uint8_t* out) {
  if (is_quantised(layout.format)) {
    quantise_matrix(layout, weight, out);
  } else if (layout.format == WeightFormat::float32) {
    copy_to_tiles<uint32_t>(layout, weight, out);
  } else {
    copy_to_tiles<uint16_t>(layout, weight, out);
  }
}

void unpack_rows(const PackedMatrix& weight, const int64_t* rows, int64_t count, float* out) {
  const auto unpack_row =
      is_quantised(weight.format)              ? unpack_quantised_row
      : weight.format == WeightFormat::float32 ? unpack_float_row<float>
      : weight.format == WeightFormat::bfloat16
          ? unpack_float_row<BFloat16>
          : unpack_float_row<Float16>;
  parallel_for(count, grain_for(4 * weight.inputs + 1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) unpack_row(weight, rows[i], out + i * weight.inputs);
  });
}

}  // namespace pullback::kernels

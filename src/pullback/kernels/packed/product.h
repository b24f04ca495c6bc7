// Products of float32 rows with a packed weight or its transpose.
#pragma once

#include "pullback/kernels/packed/layout.h"
#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// Adds `scale * (input down) up` to a product.
struct LowRankUpdate {
  int64_t rank = 0;
  Matrix<const float> down;  ///< [the input's width, rank]
  Matrix<const float> up;    ///< [rank, the result's width]
  float scale = 1;
  float* projected = nullptr;  ///< Receives `scale * input down`, as a contiguous [rows, rank].
};

/// out = input weight^T, or input weight if `transposed`, plus the optional terms. `input` and `out` are contiguous.
struct PackedProduct {
  PackedMatrix weight;
  bool transposed = false;
  int64_t rows;
  const float* input;
  float* out;
  /// The rows of the weight that take part. The first is a multiple of `kTileSide`, and so is the count unless they
  /// reach the weight's end.
  int64_t first_output = 0;
  int64_t outputs = weight.outputs;
  const float* bias = nullptr;
  bool accumulate = false;
  LowRankUpdate update;

  int64_t depth() const { return transposed ? outputs : weight.inputs; }
  int64_t width() const { return transposed ? weight.inputs : outputs; }
  AxisFactors term_factors() const { return transposed ? weight.output_factors(first_output) : weight.input_factors(); }
  AxisFactors column_factors() const {
    return transposed ? weight.input_factors() : weight.output_factors(first_output);
  }

  /// The index of the tile that holds a group of `kTileSide` terms for a strip of `kTileSide` columns of the result.
  int64_t tile_index(int64_t strip, int64_t group) const {
    const int64_t first = first_output / kTileSide;
    return transposed ? weight.tile_index(first + group, strip) : weight.tile_index(first + strip, group);
  }
};

/// Any size may be 0. The bits of a row of the result depend neither on the other rows nor on the threads. With a
/// quantised weight, a row of the input that is not finite gives a row of NaNs.
void multiply_packed(const PackedProduct& product);

}  // namespace pullback::kernels

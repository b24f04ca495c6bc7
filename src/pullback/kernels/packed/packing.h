// Packs a weight, and reads its rows back.
#pragma once

#include "pullback/kernels/packed/layout.h"
#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// Writes `layout.bytes()` bytes, which depend on nothing but the weight. For a format of floats, `weight` must have
/// that dtype. Quantising turns a row that is not finite into NaNs.
void pack_matrix(const PackedLayout& layout, const Strided& weight, uint8_t* out);

/// Writes the `count` rows with the given numbers, which must be in range, to the contiguous matrix `out`.
void unpack_rows(const PackedMatrix& weight, const int64_t* rows, int64_t count, float* out);

}  // namespace pullback::kernels

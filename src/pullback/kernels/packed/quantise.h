// Chooses the scales and integers of a quantised weight.
#pragma once

#include "pullback/kernels/packed/layout.h"
#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// `pack_matrix` for int8 and int4.
void quantise_matrix(const PackedLayout& layout, const Strided& weight, uint8_t* out);

}  // namespace pullback::kernels

// Resizing an axis of bytes in fixed point, as image libraries do.
#pragma once

#include <cstdint>
#include <span>

namespace pullback::kernels {

/// Output i is the sum over its taps t of `weights[i * taps + t] / 2^bits` times input `sources[i * taps + t]`.
struct ByteFilter {
  int64_t inputs;
  int64_t outputs;
  std::span<const int64_t> sources;
  std::span<const int64_t> weights;
  int64_t bits;
};

/// From contiguous [outer, inputs, inner] to [outer, outputs, inner]. It rounds to nearest and saturates.
void resample_bytes(const ByteFilter& filter, int64_t outer, int64_t inner, uint8_t* out, const uint8_t* input);

}  // namespace pullback::kernels

// Moves elements between the channels and the positions of [batch, channels, positions...].
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// [..., channels * factor², height, width] to [..., channels, height * factor, width * factor], and back.
Tensor pixel_shuffle(const Tensor& input, int64_t factor);
Tensor pixel_unshuffle(const Tensor& input, int64_t factor);
/// Interleaves the groups of channels.
Tensor channel_shuffle(const Tensor& input, int64_t groups);

}  // namespace pullback

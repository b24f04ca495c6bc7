// Ops that move the elements of [batch, channels, positions...] without changing them.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// `widths` holds (before, after) pairs from the last axis backwards, and a negative width crops. `mode` is "constant",
/// "reflect", "replicate" or "circular".
Tensor pad(const Tensor& input, ShapeRef widths, std::string_view mode = "constant", std::optional<Scalar> value = {});

/// [..., channels * factor², height, width] to [..., channels, height * factor, width * factor], and back.
Tensor pixel_shuffle(const Tensor& input, int64_t factor);
Tensor pixel_unshuffle(const Tensor& input, int64_t factor);
/// Interleaves the groups of channels.
Tensor channel_shuffle(const Tensor& input, int64_t groups);

/// Each window of an image as a column: [batch, channels * taps, windows]. The batch axis is optional.
Tensor im2col(const Tensor& input, IntList kernel, IntList dilation = {1}, IntList padding = {0}, IntList stride = {1});
/// The transpose of `im2col`, which sums where windows overlap.
Tensor col2im(const Tensor& columns, IntList size, IntList kernel, IntList dilation = {1}, IntList padding = {0},
              IntList stride = {1});

}  // namespace pullback

// Rotary position embeddings.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Turns features i and i + pairs of each head by the i-th angle of the head's position. Features from 2 * pairs on
/// pass through. `x` is [rows, length, heads, head_width], and `cosines` and `sines` are [length, pairs]. Only the two
/// tables are saved for the backward pass.
Tensor rotary_embedding(const Tensor& x, const Tensor& cosines, const Tensor& sines);

namespace detail {

/// `x * cosines + cat({-b, a}, -1) * sines`, where `a` and `b` are the halves of `x`. The tables have as many features
/// as `x`, and broadcast to it. All three are float32, or float64.
Tensor rotate_halves(const Tensor& x, const Tensor& cosines, const Tensor& sines);

}  // namespace detail
}  // namespace pullback

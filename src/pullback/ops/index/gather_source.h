// The layout from which a gather reads.
#pragma once

#include "pullback/core/op/kernel_support.h"
#include "pullback/sym/shape_math.h"

namespace pullback::detail {

/// The input, or a contiguous copy of it. Reading across the rows of a large transposed tensor misses the cache at
/// every element, so a copy in blocks pays if much of the tensor is read.
inline Tensor gather_source(const Tensor& input, const Tensor& result) {
  constexpr int64_t kCachedElements = 1 << 17;
  const bool pays = input.numel() > kCachedElements && 2 * result.numel() >= input.numel() && input.stride(-1) >= 16 &&
                    is_dense(input.shape(), input.geometry().strides);
  return pays ? packed(input) : input;
}

}  // namespace pullback::detail

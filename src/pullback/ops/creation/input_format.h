// Gives a result the memory format of the input that it was computed from.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/support/channels_last.h"

namespace pullback::detail {

/// Returns the result of a spatial layer with its channels innermost if the layer's input suggests that.
inline Tensor in_format_of(const Tensor& input, const Tensor& result) {
  if (!suggests_channels_last(input)) return result;
  return contiguous(result, input.dim() == 4 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d);
}

}  // namespace pullback::detail

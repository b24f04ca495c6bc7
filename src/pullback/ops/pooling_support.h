// What the fused and the derived forms of pooling share.
#pragma once

#include <string_view>

#include "pullback/ops/pooling.h"
#include "pullback/ops/spatial.h"

namespace pullback::detail {

/// Requires [channels, positions...] with 1 to 3 `axes` of positions, or a batch of those. Only a batch may be empty.
void check_pooled_axes(const Tensor& input, int64_t axes, std::string_view op);

inline constexpr std::string_view kMaxPoolSignature =
    "Tensor input, int[] kernel_size, int[]? stride=None, int[]? padding=None, int[]? dilation=None, "
    "bool ceil_mode=False";

template <auto pool>
ValuesAndIndices max_pool_by_name(const Tensor& input, IntList kernel, IntList stride, IntList padding,
                                  IntList dilation, bool ceil_mode) {
  return pool(input, kernel, {owned(stride), owned(padding), owned(dilation), ceil_mode});
}

inline constexpr std::string_view kAvgPoolSignature =
    "Tensor input, int[] kernel_size, int[]? stride=None, int[]? padding=None, bool ceil_mode=False, "
    "bool count_include_pad=True, int? divisor_override=None";

template <auto pool>
Tensor avg_pool_by_name(const Tensor& input, IntList kernel, IntList stride, IntList padding, bool ceil_mode,
                        bool counts_padding, std::optional<int64_t> divisor) {
  return pool(input, kernel, {owned(stride), owned(padding), ceil_mode, counts_padding, divisor});
}

}  // namespace pullback::detail

// Scatters in which the values that meet are reduced to one.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// `reduce` is "sum", "prod", "mean", "amax" or "amin". Without `include_self`, an element of `input` counts only where
/// nothing lands.
Tensor scatter_reduce(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self = true);

/// The same for whole slices along `axis`.
Tensor index_reduce(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source,
                    std::string_view reduce, bool include_self = true);

}  // namespace pullback

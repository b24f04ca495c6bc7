// Order statistics: the element of a given rank, medians, quantiles and the mode.
#pragma once

#include <string_view>

#include "pullback/ops/reduce/sort.h"

namespace pullback {

/// `k` counts from 1, the smallest.
ValuesAndIndices kthvalue(const Tensor& input, int64_t k, int64_t axis = -1, bool keepdim = false);
/// The mode: the smallest of the most frequent values, with its last position.
ValuesAndIndices mode(const Tensor& input, int64_t axis = -1, bool keepdim = false);
/// Sorts along the first axis.
Tensor msort(const Tensor& input);
/// Of two middle elements, the lower.
Tensor median(const Tensor& input);
ValuesAndIndices median(const Tensor& input, int64_t axis, bool keepdim = false);
Tensor quantile(const Tensor& input, const Operand& q, std::optional<int64_t> axis = {}, bool keepdim = false,
                std::string_view method = "linear");
/// These leave NaN out.
Tensor nanmedian(const Tensor& input);
ValuesAndIndices nanmedian(const Tensor& input, int64_t axis, bool keepdim = false);
Tensor nanquantile(const Tensor& input, const Operand& q, std::optional<int64_t> axis = {}, bool keepdim = false,
                   std::string_view method = "linear");

}  // namespace pullback

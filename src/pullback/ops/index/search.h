// Ops that look values up in sorted sequences, or find the distinct ones.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// For each value, how many elements along the last axis of `sorted` are less, or with `right` not greater. `sorted` is
/// a vector, or has the leading axes of `values`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);
/// Whether each element is among the candidates.
Tensor isin(const Tensor& elements, const Tensor& candidates);

struct Distinct {
  Tensor values;
  Tensor inverse;  ///< The position in `values` of each element or slice of the input.
  Tensor counts;
};

/// The distinct elements, or slices along `axis`, in order. With `consecutive`, only equal neighbours merge.
Distinct unique(const Tensor& input, std::optional<int64_t> axis = {}, bool consecutive = false);

/// `searchsorted` in one vector of boundaries.
Tensor bucketize(const Tensor& input, const Tensor& boundaries, bool as_int32 = false, bool right = false);

}  // namespace pullback

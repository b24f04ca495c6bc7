// Reads and writes the slices that integer tensors name: advanced indexing, `index_select`, `index_add` and `nonzero`.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// `indices` broadcast together and index consecutive axes from `first`, which their shape replaces.
Tensor index(const Tensor& input, TensorList indices, int64_t first = 0);
/// A copy of `input` with `values` written (or added) to what `index` would read.
Tensor index_put(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate = false,
                 int64_t first = 0);
const Tensor& index_put_(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate = false,
                         int64_t first = 0);

Tensor index_select(const Tensor& input, int64_t axis, const Tensor& positions);
Tensor index_add(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source, Scalar alpha = 1);

/// The coordinates of the elements that are not zero, one row for each.
Tensor nonzero(const Tensor& input);

namespace detail {

/// Checks that `source` holds one slice of `input` along `axis` for each position, and returns it with at least one
/// axis.
Tensor checked_slices(std::string_view op, const Tensor& input, int64_t axis, const Tensor& positions,
                      const Tensor& source);

/// For each of `count` bins, how often it occurs in the vector `positions` (as int64), or the sum of the matching
/// `weights` (as float64). A position of -1 is the last bin.
Tensor totals_by_position(const Tensor& positions, const Tensor& weights, SymInt count);

}  // namespace detail
}  // namespace pullback

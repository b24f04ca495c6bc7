// Where the entries of a sparse matrix are, in compressed rows, and the products of such a matrix with dense ones.
// Both layouts multiply through it.
#pragma once

#include <memory>
#include <mutex>

#include "pullback/core/tensor.h"

namespace pullback::sparse::detail {

class Pattern;
using PatternRef = std::shared_ptr<const Pattern>;

/// A pattern, and for each of its entries the position that the entry had before it was sorted by row.
struct Compressed {
  PatternRef pattern;
  Tensor order;
};

/// The kernels trust a pattern, so its int64 index tensors are never written to and never handed to the user.
class Pattern {
 public:
  Pattern(Tensor starts, Tensor columns, int64_t column_count)
      : starts(std::move(starts)), columns(std::move(columns)), column_count(column_count) {}

  int64_t row_count() const { return starts.size(0) - 1; }
  /// The row of each entry. This and the transpose are computed when they are first needed, and kept.
  Tensor rows() const;
  Compressed transposed() const;

  const Tensor starts;
  const Tensor columns;
  const int64_t column_count;

 private:
  mutable std::mutex mutex_;
  mutable Tensor rows_;
  mutable Compressed transposed_;
};

/// Sorts coordinates by row. It checks that they are within the matrix.
Compressed compress(const Tensor& rows, const Tensor& columns, int64_t row_count, int64_t column_count);

/// The sparse matrix times a dense one. It is differentiable in `values` and `dense`, to any order.
Tensor multiply(const PatternRef& pattern, const Tensor& values, const Tensor& dense);
/// The same with the transpose of the sparse matrix.
Tensor multiply_transposed(const PatternRef& pattern, const Tensor& values, const Tensor& dense);
/// The elements of `left` times the transpose of `right`, at the entries of the pattern.
Tensor multiply_sampled(const PatternRef& pattern, const Tensor& left, const Tensor& right);

}  // namespace pullback::sparse::detail

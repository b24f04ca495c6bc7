// Prefetching that is spread over a computation, so that waiting for memory overlaps with arithmetic.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {

inline constexpr int64_t kCacheLineBytes = 64;

/// Walks over a matrix that will be needed next, a few cache lines at a time.
class Lookahead {
 public:
  Lookahead() = default;

  /// Covers the matrix in `steps` calls of `advance`, unless it has no contiguous axis or the steps are too few.
  template <class T>
  Lookahead(Matrix<const T> matrix, int64_t rows, int64_t columns, int64_t steps) {
    if (matrix.column_stride != 1) {
      matrix = transposed(matrix);
      std::swap(rows, columns);
    }
    if (matrix.column_stride != 1 || rows == 0 || columns == 0) return;
    row_ = reinterpret_cast<const std::byte*>(matrix.data);
    row_stride_ = matrix.row_stride * sizeof(T);
    row_bytes_ = columns * sizeof(T);
    rows_ = rows;
    burst_ = std::min(count_steps(rows * count_steps(row_bytes_, kCacheLineBytes), steps), kLongestBurst);
  }

  bool is_done() const { return rows_ == 0; }

  [[gnu::always_inline]] void advance() {
    for (int64_t i = 0; i < burst_ && rows_ > 0; ++i) {
      __builtin_prefetch(row_ + offset_, /*write=*/0, /*locality=*/3);
      offset_ += kCacheLineBytes;
      if (offset_ >= row_bytes_) {
        offset_ = 0;
        row_ += row_stride_;
        --rows_;
      }
    }
  }

 private:
  /// A core has only so many misses in flight; beyond that a prefetch waits.
  static constexpr int64_t kLongestBurst = 16;

  const std::byte* row_ = nullptr;
  int64_t row_stride_ = 0;
  int64_t row_bytes_ = 0;
  int64_t rows_ = 0;
  int64_t offset_ = 0;
  int64_t burst_ = 0;
};

}  // namespace pullback::kernels

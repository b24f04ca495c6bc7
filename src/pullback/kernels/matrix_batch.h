// How the kernels of factorisations are told about a batch of matrices.
#pragma once

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// `count` matrices of float32, float64, complex64 or complex128. Any size may be 0. The rows or the columns of each
/// matrix are contiguous and do not overlap, and `batch_stride` is 0 if an input repeats one matrix. A batch that a
/// kernel writes is contiguous in row-major order, unless the kernel says otherwise.
struct MatrixBatch {
  void* data;
  DType dtype;
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t column_stride;

  template <class T>
  Matrix<T> at(int64_t index) const {
    return {static_cast<T*>(data) + index * batch_stride, row_stride, column_stride};
  }
  MatrixBatch transposed() const {
    return {data, dtype, count, columns, rows, batch_stride, column_stride, row_stride};
  }
};

/// Which part of a square matrix stands for a triangular one. The rest is never read.
struct Triangle {
  bool upper;
  bool unit_diagonal = false;
  bool conjugated = false;
};

/// The `info` of a matrix that a kernel has refused, because it holds NaN or infinity. Other values are LAPACK's.
inline constexpr int32_t kNotFinite = -1;

}  // namespace pullback::kernels

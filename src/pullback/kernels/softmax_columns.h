// Softmax along the middle axis of a contiguous array, with a lane of a vector for each column. `T` is float or double.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// The most columns in one task.
inline constexpr int64_t kWidestColumnStrip = 256;

struct ColumnShape {
  int64_t matrices;
  int64_t rows;  ///< The length of each softmax.
  int64_t columns;
};

/// Softmax, or its logarithm if `log`.
template <class T>
void softmax_columns(bool log, ColumnShape shape, T* out, const T* input);

/// `result` is what `softmax_columns` wrote.
template <class T>
void softmax_columns_backward(bool log, ColumnShape shape, T* input_grad, const T* grad, const T* result);

}  // namespace pullback::kernels

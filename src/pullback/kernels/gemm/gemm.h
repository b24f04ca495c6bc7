// Matrix products. `T` is float, double, int64_t or a half. Halves are summed in float32, and rounded once.
#pragma once

#include <concepts>

#include "pullback/base/function_ref.h"
#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// out[m, n] = a[m, k] b[k, n] (+ bias) (+ out). The inputs may have any strides, 0 included, and any size may be 0.
/// If `T` is float, b may be of halves, which are widened as they are packed.
template <class T, class B = T>
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<const T> a;
  Matrix<const B> b;
  T* out;  ///< Its rows are contiguous, and it overlaps no input.
  int64_t out_row_stride;
  const T* bias = nullptr;  ///< n contiguous values added to every row.
  bool accumulate = false;
};

/// The same operands with the same number of threads give the same bits every time.
template <class T, class B = T>
void gemm(const Product<T, B>& product);

/// Some rows and columns of a product's result.
struct ResultBlock {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

using Epilogue = FunctionRef<void(const ResultBlock&)>;

/// `gemm`, which hands each block of the result to `epilogue` on the thread that has just finished it, while it is in
/// that core's cache. The blocks cover the result once. No size may be 0.
template <std::floating_point T, class B = T>
void gemm_then(const Product<T, B>& product, Epilogue epilogue);

/// The strides of each operand over the axes of a batch of products.
struct BatchStrides {
  const int64_t* a;
  const int64_t* b;
  const int64_t* out;
};

/// One product for each point of `batch`, of which `first` is the first.
template <class T>
void batched_gemm(const Product<T>& first, Extents batch, const BatchStrides& strides);

}  // namespace pullback::kernels

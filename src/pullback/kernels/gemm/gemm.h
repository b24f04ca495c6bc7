// Matrix products. `T` is float, double or int64_t.
#pragma once

#include <concepts>

#include "pullback/base/function_ref.h"
#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// out[m, n] = a[m, k] b[k, n] (+ bias) (+ out). The inputs may have any strides, 0 included, and any size may be 0.
template <class T>
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<const T> a;
  Matrix<const T> b;
  T* out;  ///< Its rows are contiguous, and it overlaps no input.
  int64_t out_row_stride;
  const T* bias = nullptr;  ///< n contiguous values added to every row.
  bool accumulate = false;
};

/// The same product with the same number of threads gives the same bits every time.
template <class T>
void gemm(const Product<T>& product);

/// With the processor's own bfloat16 instructions, which sum in float32. Returns false, having written nothing, if it
/// has none or the layout does not suit them.
bool try_bfloat16_gemm(const Product<BFloat16>& product);

/// Some rows and columns of a product's result.
struct ResultBlock {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// `gemm`, which hands each block of the result to `epilogue` on the thread that has just finished it, while it is in
/// that core's cache. The blocks cover the result once. No size may be 0.
template <std::floating_point T>
void gemm_then(const Product<T>& product, FunctionRef<void(const ResultBlock&)> epilogue);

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

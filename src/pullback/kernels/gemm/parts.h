// Views of the parts of matrices and products, and the arithmetic of cutting them up.
#pragma once

#include <algorithm>
#include <cstdint>

#include "pullback/kernels/gemm/gemm.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// The size of the fewest equal blocks, each of at most about `most`, that cover `size`.
constexpr int64_t even_block(int64_t size, int64_t most, int64_t multiple) {
  return pad_to(size <= most ? size : count_steps(size, count_steps(size, most)), multiple);
}

/// The part of `matrix` that starts at the given element.
template <class T>
Matrix<T> corner(const Matrix<T>& matrix, int64_t row, int64_t column) {
  return {
      matrix.data + row * matrix.row_stride + column * matrix.column_stride, matrix.row_stride, matrix.column_stride};
}

template <class T>
Matrix<T> transposed(const Matrix<T>& matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride};
}

/// The product that gives at most `count` rows of the result, from `first` on.
template <class T>
Product<T> product_rows(Product<T> p, int64_t first, int64_t count) {
  p.m = std::min(count, p.m - first);
  p.a = corner(p.a, first, 0);
  p.out += first * p.out_row_stride;
  return p;
}

/// The product that gives at most `count` columns of the result, from `first` on.
template <class T>
Product<T> product_columns(Product<T> p, int64_t first, int64_t count) {
  p.n = std::min(count, p.n - first);
  p.b = corner(p.b, 0, first);
  p.out += first;
  if (p.bias != nullptr) p.bias += first;
  return p;
}

/// A layer: the product that adds at most `count` terms of each sum, from `first` on. Layers must run in order.
template <class T>
Product<T> product_layer(Product<T> p, int64_t first, int64_t count) {
  p.k = std::min(count, p.k - first);
  p.a = corner(p.a, 0, first);
  p.b = corner(p.b, first, 0);
  if (first > 0) {
    p.bias = nullptr;
    p.accumulate = true;
  }
  return p;
}

/// The product that writes the transposed result to `out`, without the bias.
template <class T>
Product<T> transposed_product(const Product<T>& p, T* out) {
  return {.m = p.n,
          .n = p.m,
          .k = p.k,
          .a = transposed(p.b),
          .b = transposed(p.a),
          .out = out,
          .out_row_stride = p.m,
          .accumulate = p.accumulate};
}

}  // namespace pullback::kernels

// Views of the parts of matrices and products, and the arithmetic of cutting them up.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "pullback/kernels/gemm/gemm.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// Some of the lines of a matrix, in rising order. Empty stands for all of them.
using Picks = std::span<const int32_t>;

/// The line that is the `i`th pick.
inline int64_t picked(Picks picks, int64_t i) { return picks.empty() ? i : picks[i]; }

/// The parts of a product that have to be computed. At most one of the two lists is in use.
struct Needed {
  Picks rows;   ///< Of a, whose rows are then contiguous, and of the result. The other rows are left as they are.
  Picks terms;  ///< Columns of a and rows of b, all of which are then contiguous. The product's `k` is their number.
};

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
template <class T, class B>
Product<T, B> product_rows(Product<T, B> p, int64_t first, int64_t count) {
  p.m = std::min(count, p.m - first);
  p.a = corner(p.a, first, 0);
  p.out += first * p.out_row_stride;
  return p;
}

/// The product that gives at most `count` columns of the result, from `first` on.
template <class T, class B>
Product<T, B> product_columns(Product<T, B> p, int64_t first, int64_t count) {
  p.n = std::min(count, p.n - first);
  p.b = corner(p.b, 0, first);
  p.out += first;
  if (p.bias != nullptr) p.bias += first;
  return p;
}

/// A layer: the product that adds at most `count` terms of each sum, from `first` on. Layers must run in order.
template <class T, class B>
Product<T, B> product_layer(Product<T, B> p, int64_t first, int64_t count) {
  p.k = std::min(count, p.k - first);
  p.a = corner(p.a, 0, first);
  p.b = corner(p.b, first, 0);
  if (first > 0) {
    p.bias = nullptr;
    p.accumulate = true;
  }
  return p;
}

/// The layer of a product that has needed terms. The operands stay where they are, since the picks count from there.
template <class T, class B>
std::pair<Product<T, B>, Needed> product_layer(const Product<T, B>& p, Needed needed, int64_t first, int64_t count) {
  if (needed.terms.empty()) return {product_layer(p, first, count), needed};
  Product<T, B> layer = product_layer(p, first, count);
  layer.a = p.a;
  layer.b = p.b;
  return {layer, {.terms = needed.terms.subspan(first, layer.k)}};
}

/// A product with the sizes and the result of `p`, and other operands.
template <class T, class B>
Product<T> with_operands(const Product<T, B>& p, Matrix<const T> a, Matrix<const T> b) {
  return {p.m, p.n, p.k, a, b, p.out, p.out_row_stride, p.bias, p.accumulate};
}

/// Whether b is small enough for a second-level cache, and meets so few rows of a that packing it would not pay.
template <class T, class B>
bool is_b_better_unpacked(const Product<T, B>& p) {
  constexpr int64_t kMostRows = 64, kMostBytes = 256 << 10;
  return p.m <= kMostRows && p.b.column_stride == 1 &&
         p.k * std::max(p.b.row_stride, p.n) * int64_t{sizeof(B)} <= kMostBytes;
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

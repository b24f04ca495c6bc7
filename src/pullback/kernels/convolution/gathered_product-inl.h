// A matrix product whose first operand is scattered over an array.
#if defined(PULLBACK_KERNELS_CONVOLUTION_GATHERED_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_GATHERED_PRODUCT_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_GATHERED_PRODUCT_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_GATHERED_PRODUCT_INL_H_
#endif

#include <algorithm>
#include <array>
#include <span>

#include "pullback/kernels/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// `out[i, j] = start[i, j] + Σ a[rows[i] + terms[k]] * b[k, j]`. The rows of `b`, `start` and `out` are contiguous.
struct GatheredProduct {
  const float* a;
  std::span<const int32_t> rows;
  std::span<const int32_t> terms;
  int64_t columns;  ///< Whole vectors, and at most a panel.
  Matrix<const float> b;
  Matrix<const float> start;
  Matrix<float> out;
};

/// Memory that is needed next. Both advance once for each tile of a product.
using Lookaheads = std::array<Lookahead, 2>;

/// As many as the registers hold, both those for the sums and those for the addresses.
constexpr int gathered_tile_rows(int64_t vectors) { return vectors == kTileVectors ? kTileRows : 8; }

/// How many terms are summed at a time, so that their rows of `b` stay in the first-level cache.
inline int64_t gathered_layer(int64_t terms, int64_t columns) {
  return even_block(terms, std::min<int64_t>((8 << 10) / columns, 256), 1);
}

template <int Vectors>
HWY_NOINLINE void multiply_gathered_layer(const GatheredProduct& p, Lookaheads& lookaheads) {
  constexpr int kRows = gathered_tile_rows(Vectors);
  constexpr int64_t kLanes = kVectorSize<float>;
  const hn::ScalableTag<float> d;
  for (int64_t first = 0; first < std::ssize(p.rows); first += kRows) {
    for (Lookahead& lookahead : lookaheads) lookahead.advance();
    const int64_t count = std::ssize(p.rows) - first, b_stride = p.b.row_stride;
    hn::Vec<decltype(d)> sums[kRows][Vectors];
    const float* a[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      a[i] = p.a + p.rows[first + std::min<int64_t>(i, count - 1)];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::Zero(d);
    }
    const float* b = p.b.data;
    for (const int64_t term : p.terms) {
      hn::Vec<decltype(d)> b_row[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) b_row[j] = hn::LoadU(d, b + j * kLanes);
      b += b_stride;
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const auto factor = hn::Set(d, a[i][term]);
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(factor, b_row[j], sums[i][j]);
      }
    }
    const Matrix<const float> start = corner(p.start, first, 0);
    const Matrix<float> out = corner(p.out, first, 0);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      if (i >= count) continue;
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        hn::StoreU(hn::Add(sums[i][j], hn::LoadU(d, start.data + i * start.row_stride + j * kLanes)), d,
                   out.data + i * out.row_stride + j * kLanes);
      }
    }
  }
}

/// About how often the products for `columns` columns, a panel at a time, advance their lookaheads.
inline int64_t count_gathered_advances(int64_t rows, int64_t terms, int64_t columns) {
  const int64_t width = std::min(columns, kPanelWidth<float>);
  return count_steps(rows, gathered_tile_rows(width / kVectorSize<float>)) *
         count_steps(terms, gathered_layer(terms, width)) * (columns / width);
}

inline void multiply_gathered(const GatheredProduct& p, Lookaheads& lookaheads) {
  static constexpr std::array kLayers = {
      multiply_gathered_layer<1>, multiply_gathered_layer<2>, multiply_gathered_layer<std::min(3, kTileVectors)>,
      multiply_gathered_layer<kTileVectors>};
  const int64_t terms = std::ssize(p.terms), size = gathered_layer(terms, p.columns);
  GatheredProduct layer = p;
  for (int64_t first = 0; first < terms; first += size) {
    layer.terms = p.terms.subspan(first, std::min(size, terms - first));
    layer.b = corner(p.b, first, 0);
    kLayers[p.columns / kVectorSize<float> - 1](layer, lookaheads);
    layer.start = {p.out.data, p.out.row_stride, 1};
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The innermost loops of a matrix product, which keep a tile of the result in registers.
#if defined(PULLBACK_KERNELS_GEMM_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_TILE_INL_H_
#undef PULLBACK_KERNELS_GEMM_TILE_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_TILE_INL_H_
#endif

#include "pullback/kernels/simd/targets.h"

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "pullback/kernels/gemm/lookahead.h"
#include "pullback/kernels/gemm/parts.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr int64_t kVectorSize = hn::MaxLanes(hn::ScalableTag<T>());

// A tile's sums, one row of b and one element of a fill the registers: 15 of AVX2's 16, or 29 of the 32 that AVX-512
// and NEON have.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// A tile advances its `Lookahead` once for this many terms.
inline constexpr int64_t kTermsPerAdvance = 64;

/// A panel is the columns of b that one tile reads.
template <class T>
inline constexpr int64_t kPanelWidth = kTileVectors * kVectorSize<T>;

template <class T>
inline constexpr int64_t kCacheLineSize = kCacheLineBytes / sizeof(T);

/// Adds the product of a column of a and a row of b.
template <class V, int Rows, int Vectors, class T>
HWY_INLINE void add_outer_product(V (&tile)[Rows][Vectors], const T* a, int64_t a_stride, const T* b) {
  const hn::ScalableTag<T> d;
  V b_row[Vectors];
#pragma GCC unroll 8
  for (int j = 0; j < Vectors; ++j) b_row[j] = hn::LoadU(d, b + j * kVectorSize<T>);
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    const V factor = hn::Set(d, a[i * a_stride]);
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) tile[i][j] = hn::MulAdd(factor, b_row[j], tile[i][j]);
  }
}

template <class V, int Rows, int Vectors, class T>
HWY_INLINE void add_to_tile(V (&tile)[Rows][Vectors], const T* from, int64_t stride) {
  const hn::ScalableTag<T> d;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i, from += stride) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) tile[i][j] = hn::Add(tile[i][j], hn::LoadU(d, from + j * kVectorSize<T>));
  }
}

template <class V, int Rows, int Vectors, class T>
HWY_INLINE void store_tile(const V (&tile)[Rows][Vectors], T* to, int64_t stride) {
  const hn::ScalableTag<T> d;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i, to += stride) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) hn::StoreU(tile[i][j], d, to + j * kVectorSize<T>);
  }
}

/// Completes the `columns` columns from `column` of `rows` rows of the result, whose sums lie a panel's width apart.
template <class T>
HWY_NOINLINE void store_ragged_tile(const Product<T>& p, const T* sums, T* out, int64_t rows, int64_t column,
                                    int64_t columns) {
  for (int64_t i = 0; i < rows; ++i, sums += kPanelWidth<T>, out += p.out_row_stride) {
    for (int64_t j = 0; j < columns; ++j) {
      const T sum = p.bias != nullptr ? sums[j] + p.bias[column + j] : sums[j];
      out[j] = p.accumulate ? sum + out[j] : sum;
    }
  }
}

/// Computes the tile of the result whose first element is (row, column). `b` points to its panel.
template <int Rows, int Vectors, class T>
HWY_INLINE void multiply_tile(const Product<T>& p, int64_t row, int64_t column, const T* b, Lookahead& lookahead) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kVectorSize<T>;
  const int64_t out_stride = p.out_row_stride;
  T* const out = p.out + row * out_stride + column;

  hn::Vec<decltype(d)> sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    hwy::Prefetch(out + i * out_stride + Vectors * kLanes - 1);
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::Zero(d);
  }

  const T* a = p.a.data + row * p.a.row_stride;
  // Each of a strip's first tiles fetches one row of the next strip.
  const int64_t ahead = (Rows + std::min<int64_t>(column / kPanelWidth<T>, Rows - 1)) * p.a.row_stride;
  int64_t left = p.k;
  for (; !lookahead.is_done(); left -= kTermsPerAdvance) {
    lookahead.advance();
    if (left <= kTermsPerAdvance) break;
#pragma GCC unroll 2
    for (int l = 0; l < kTermsPerAdvance; ++l, a += p.a.column_stride, b += p.b.row_stride) {
      hwy::Prefetch(a + ahead);
      add_outer_product(sums, a, p.a.row_stride, b);
    }
  }
#pragma GCC unroll 4
  for (; left > 0; --left, a += p.a.column_stride, b += p.b.row_stride) {
    hwy::Prefetch(a + ahead);
    add_outer_product(sums, a, p.a.row_stride, b);
  }

  if (p.n - column < Vectors * kLanes) [[unlikely]] {
    HWY_ALIGN T spilled[Rows * kPanelWidth<T>];
    store_tile(sums, spilled, kPanelWidth<T>);
    store_ragged_tile(p, spilled, out, Rows, column, p.n - column);
    return;
  }
  if (p.bias != nullptr) add_to_tile(sums, p.bias + column, 0);
  if (p.accumulate) add_to_tile(sums, out, out_stride);
  store_tile(sums, out, out_stride);
}

/// Computes `Rows` rows of the result from `column` on, in tiles of `Vectors` vectors and then at most one narrower.
template <int Rows, int Vectors, class T>
HWY_NOINLINE void multiply_strip(const Product<T>& p, int64_t row, int64_t column, const T* b, int64_t panel_stride,
                                 Lookahead& lookahead) {
  for (; p.n - column > (Vectors - 1) * kVectorSize<T>; column += kPanelWidth<T>, b += panel_stride) {
    multiply_tile<Rows, Vectors>(p, row, column, b, lookahead);
  }
  if constexpr (Vectors > 1) {
    if (column < p.n) multiply_strip<Rows, Vectors - 1>(p, row, column, b, panel_stride, lookahead);
  }
}

/// How often `multiply_panels` advances its lookahead.
template <class T>
int64_t count_advances(const Product<T>& p) {
  return count_steps(p.m, kTileRows) * count_steps(p.n, kPanelWidth<T>) * count_steps(p.k, kTermsPerAdvance);
}

/// `multiply_panels` for the rows in [row, end).
template <class T>
HWY_INLINE void multiply_strips(const Product<T>& p, int64_t row, int64_t end, int64_t panel_stride,
                                Lookahead& lookahead) {
  static constexpr std::array kStrips = {
      multiply_strip<1, kTileVectors, T>, multiply_strip<2, kTileVectors, T>, multiply_strip<3, kTileVectors, T>,
      multiply_strip<4, kTileVectors, T>, multiply_strip<5, kTileVectors, T>, multiply_strip<6, kTileVectors, T>};
  static_assert(kStrips.size() == kTileRows);
  while (row < end) {
    // The last two strips share their rows evenly: one or two rows have too few sums to hide a multiply-add's latency.
    const int64_t left = end - row;
    const int64_t rows = left <= kTileRows ? left : std::min<int64_t>(kTileRows, (left + 1) / 2);
    kStrips[rows - 1](p, row, 0, p.b.data, panel_stride, lookahead);
    row += rows;
  }
}

/// Computes a product on this thread without copying, so b should fit in a cache. The rows of each panel of b must be
/// contiguous, and readable up to a whole number of vectors. The default `panel_stride` is that of a plain matrix.
template <class T>
void multiply_panels(const Product<T>& p, int64_t panel_stride = kPanelWidth<T>, Lookahead lookahead = {}) {
  multiply_strips(p, 0, p.m, panel_stride, lookahead);
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// A product of any size on one thread, cut into blocks that stay in the caches.
#if defined(PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#undef PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "pullback/base/scratch.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// A packed block of b takes half of a 512 KiB second-level cache; a and the result stream through the rest.
inline constexpr int64_t kPackedBlockBytes = 256 << 10;
/// The most terms of each sum in one layer (see `product_layer`). Deeper layers read and write the result less often,
/// and at this depth a packed block is still several panels wide.
inline constexpr int64_t kMostLayerDepth = 768;
/// Bounds the copy of a. For each copy, b is packed anew.
inline constexpr int64_t kMostCopiedRows = 1024;
/// A matrix that spans no more than this stays in the first-level cache whatever its strides.
inline constexpr int64_t kFirstCacheBytes = 32 << 10;

/// A transposed a is read in place up to this span. Each step of a tile then loads a cache line of it, which only wide
/// tiles have the time to fetch from the second-level cache.
inline constexpr int64_t kMostTransposedBytes = kTileVectors > 2 ? 1280 << 10 : kFirstCacheBytes;

// With few rows in a, packing b would be a large part of the work. Up to these numbers of rows, b is streamed in place,
// or the product is transposed.
inline constexpr int64_t kMostStreamingRows = 16;
inline constexpr int64_t kMostTransposedRows = 64;

template <class T>
constexpr int64_t span_bytes(int64_t lines, int64_t stride) {
  return lines * stride * int64_t{sizeof(T)};
}

/// A stride for copied rows. An odd number of cache lines spreads them over all the sets of a cache.
template <class T>
constexpr int64_t spread_stride(int64_t length) {
  return (count_steps(length, kCacheLineSize<T>) | 1) * kCacheLineSize<T>;
}

/// Computes a layer from blocks of b that are packed one at a time. Each strip of a then meets a whole block.
template <class T, class B>
void multiply_packing_b(const Product<T, B>& p, const Needed& needed) {
  const int64_t width = even_block(p.n, kPackedBlockBytes / span_bytes<T>(p.k, 1), kPanelWidth<T>);
  const int64_t panel_size = p.k * kPanelWidth<T>;
  const Scratch<T> panels(p.k * width);
  for (int64_t j = 0; j < p.n; j += width) {
    const Product<T, B> columns = product_columns(p, j, width), next = product_columns(p, j + columns.n, width);
    pack_panels(columns.b, p.k, columns.n, panels.data(), needed.terms);
    const Product<T> block = with_operands<T>(columns, p.a, {panels.data(), kPanelWidth<T>, 1});
    const Picks rows = needed.rows;
    Lookahead lookahead(next.b, needed.terms.empty() ? p.k : 0, next.n,
                        count_advances(product_rows(block, 0, rows.empty() ? p.m : std::ssize(rows))));
    if (rows.empty()) multiply_strips(block, 0, p.m, panel_size, lookahead);
    for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
      while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
      multiply_strips(block, rows[first], rows[end - 1] + 1, panel_size, lookahead);
    }
  }
}

/// Computes a layer from copies of a that have contiguous rows.
template <class T, class B>
void multiply_packing_both(const Product<T, B>& p, Picks terms) {
  const int64_t height = even_block(p.m, kMostCopiedRows, 1), stride = spread_stride<T>(p.k);
  const Scratch<T> rows(height * stride);
  for (int64_t i = 0; i < p.m; i += height) {
    Product<T, B> block = product_rows(p, i, height);
    copy_matrix(block.a, block.m, p.k, rows.data(), stride, terms);
    block.a = {rows.data(), stride, 1};
    multiply_packing_b(block, {.terms = terms});
  }
}

/// Whether the tiles can read the b of a layer quickly where it is.
template <class T>
bool reads_b_in_place(const Product<T>& p) {
  return p.b.column_stride == 1 && p.n % kVectorSize<T> == 0 &&
         (span_bytes<T>(p.k, std::max(p.b.row_stride, p.n)) <= kFirstCacheBytes || is_b_better_unpacked(p));
}

/// Computes a product layer by layer, and copies whichever operands the tiles could not read quickly in place.
template <class T, class B>
void multiply_layers(const Product<T, B>& p, const Needed& needed = {}) {
  const int64_t depth = even_block(p.k, kMostLayerDepth, kCacheLineSize<T>);
  for (int64_t i = 0; i < p.k; i += depth) {
    const auto [layer, own] = product_layer(p, needed, i, depth);
    if (!own.terms.empty() ||
        (p.a.column_stride != 1 && span_bytes<T>(layer.k, p.a.column_stride) > kMostTransposedBytes)) {
      multiply_packing_both(layer, own.terms);
      continue;
    }
    if constexpr (std::is_same_v<T, B>) {
      if (own.rows.empty() && reads_b_in_place(layer)) {
        multiply_panels(layer);
        continue;
      }
    }
    multiply_packing_b(layer, own);
  }
}

template <class T>
bool prefers_streaming(const Product<T>& p) {
  return p.m <= kMostStreamingRows && p.b.column_stride == 1 && span_bytes<T>(p.k, p.n) > kPackedBlockBytes;
}

/// Reads b in place, a few rows at a time, so that each row is one sequential stream from memory.
template <class T>
void multiply_streaming(const Product<T>& p) {
  constexpr int64_t kDepth = 32;
  const Product<T> whole = product_columns(p, 0, p.n - p.n % kVectorSize<T>);
  if (whole.n < p.n) multiply_layers(product_columns(p, whole.n, p.n));
  for (int64_t i = 0; i < p.k && whole.n > 0; i += kDepth) {
    const Product<T> layer = product_layer(whole, i, kDepth);
    const Product<T> next = product_layer(whole, i + layer.k, kDepth);
    multiply_panels(layer, kPanelWidth<T>, Lookahead(next.b, next.k, next.n, count_advances(layer)));
  }
}

/// Whether it is cheaper to transpose a and the result than to transpose b.
template <class T>
bool prefers_transposed(const Product<T>& p) {
  if (p.m > kMostTransposedRows || p.b.row_stride != 1 || p.b.column_stride == 1) return false;
  constexpr int64_t kTransposeCost = 4;  // In multiply-adds for each element.
  const int64_t as_given = (p.m * pad_to(p.n, kVectorSize<T>) + kTransposeCost * p.n) * p.k;
  return p.n * pad_to(p.m, kVectorSize<T>) * p.k + kTransposeCost * p.m * (p.k + 2 * p.n) < as_given;
}

/// Whether it is cheaper to transpose a narrow result than to read a transposed a, as in the gradient of a low-rank
/// factor.
template <class T>
bool has_narrow_result(const Product<T>& p) {
  if (p.n > kMostTransposedRows || p.a.row_stride != 1 || p.a.column_stride == 1 || std::min(p.m, p.k) < 8 * p.n)
    return false;
  return p.n <= kMostStreamingRows ||
         span_bytes<T>(std::min(p.k, kMostLayerDepth), p.a.column_stride) > kMostTransposedBytes;
}

template <class T>
void multiply_transposed(const Product<T>& p) {
  const Scratch<T> columns(p.n * p.m);
  if (p.accumulate) copy_matrix<T, T>({p.out, 1, p.out_row_stride}, p.n, p.m, columns.data(), p.m);
  const Product<T> flipped = transposed_product(p, columns.data());
  prefers_streaming(flipped) ? multiply_streaming(flipped) : multiply_layers(flipped);
  copy_matrix<T, T>({columns.data(), 1, p.m}, p.m, p.n, p.out, p.out_row_stride);
  if (p.bias == nullptr) return;
  for (int64_t i = 0; i < p.m; ++i) add_row(p.bias, p.n, p.out + i * p.out_row_stride);
}

/// Requires that no size is 0.
template <class T, class B = T>
void multiply_serially(const Product<T, B>& p, const Needed& needed = {}) {
  if constexpr (std::is_same_v<T, B>) {
    if (needed.rows.empty() && needed.terms.empty()) {
      if (is_row_product(p)) return multiply_row(p);
      if (prefers_streaming(p)) return multiply_streaming(p);
      if (prefers_transposed(p) || has_narrow_result(p)) return multiply_transposed(p);
    }
  }
  multiply_layers(p, needed);
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

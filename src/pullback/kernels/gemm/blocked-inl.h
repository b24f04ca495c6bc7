// A product of any size on one thread, cut into blocks that stay in the caches.
#if defined(PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#undef PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#endif

#include <algorithm>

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

/// Computes a layer from blocks of b that are packed one at a time. Each strip of a then meets a whole block.
template <class T>
void multiply_packing_b(const Product<T>& p) {
  const int64_t width = even_block(p.n, kPackedBlockBytes / span_bytes<T>(p.k, 1), kPanelWidth<T>);
  const Scratch<T> panels(p.k * width);
  for (int64_t j = 0; j < p.n; j += width) {
    Product<T> block = product_columns(p, j, width);
    pack_panels(block.b, p.k, block.n, panels.data());
    block.b = {panels.data(), kPanelWidth<T>, 1};
    const Product<T> next = product_columns(p, j + block.n, width);
    multiply_panels(block, p.k * kPanelWidth<T>, Lookahead(next.b, next.k, next.n, count_tiles(block)));
  }
}

/// Computes a layer from copies of a that have contiguous rows.
template <class T>
void multiply_packing_both(const Product<T>& p) {
  const int64_t height = even_block(p.m, kMostCopiedRows, 1);
  // An odd number of cache lines spreads the rows over all the sets of a cache.
  const int64_t stride = (count_steps(p.k, kCacheLineSize<T>) | 1) * kCacheLineSize<T>;
  const Scratch<T> rows(height * stride);
  for (int64_t i = 0; i < p.m; i += height) {
    Product<T> block = product_rows(p, i, height);
    copy_matrix(block.a, block.m, p.k, rows.data(), stride);
    block.a = {rows.data(), stride, 1};
    multiply_packing_b(block);
  }
}

/// Computes a product layer by layer, and copies whichever operands the tiles could not read quickly in place.
template <class T>
void multiply_layers(const Product<T>& p) {
  const int64_t depth = even_block(p.k, kMostLayerDepth, kCacheLineSize<T>);
  const bool has_vector_rows = p.b.column_stride == 1 && p.n % kVectorSize<T> == 0;
  for (int64_t i = 0; i < p.k; i += depth) {
    const Product<T> layer = product_layer(p, i, depth);
    if (p.a.column_stride != 1 && span_bytes<T>(layer.k, p.a.column_stride) > kMostTransposedBytes) {
      multiply_packing_both(layer);
    } else if (has_vector_rows && span_bytes<T>(layer.k, std::max(p.b.row_stride, p.n)) <= kFirstCacheBytes) {
      multiply_panels(layer);
    } else {
      multiply_packing_b(layer);
    }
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
    multiply_panels(layer, kPanelWidth<T>, Lookahead(next.b, next.k, next.n, count_tiles(layer)));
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

template <class T>
void multiply_transposed(const Product<T>& p) {
  const Scratch<T> columns(p.n * p.m);
  if (p.accumulate) copy_matrix<T>({p.out, 1, p.out_row_stride}, p.n, p.m, columns.data(), p.m);
  multiply_layers(transposed_product(p, columns.data()));
  copy_matrix<T>({columns.data(), 1, p.m}, p.m, p.n, p.out, p.out_row_stride);
  if (p.bias == nullptr) return;
  for (int64_t i = 0; i < p.m; ++i) add_row(p.bias, p.n, p.out + i * p.out_row_stride);
}

/// Requires that no size is 0.
template <class T>
void multiply_serially(const Product<T>& p) {
  if (is_row_product(p)) {
    multiply_row(p);
  } else if (prefers_streaming(p)) {
    multiply_streaming(p);
  } else if (prefers_transposed(p)) {
    multiply_transposed(p);
  } else {
    multiply_layers(p);
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// A product of any size on one thread, cut into blocks that stay in the caches.
#if defined(PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#undef PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_BLOCKED_INL_H_
#endif

#include <algorithm>

#include "pullback/base/allocator.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// A packed block of b takes half of a 512 KiB second-level cache; a and the result stream through the rest.
inline constexpr int64_t kPackedBlockBytes = 256 << 10;
inline constexpr int64_t kMostBlockDepth = 512;
/// Bounds the copy of a, for which b is packed anew.
inline constexpr int64_t kMostCopiedRows = 1024;
/// A matrix that spans no more than this stays in the first-level cache whatever its strides.
inline constexpr int64_t kInPlaceBytes = 32 << 10;

/// The size of the fewest equal blocks, of at most about `most`, that cover `size`.
constexpr int64_t even_block(int64_t size, int64_t most, int64_t multiple) {
  return pad_to(size <= most ? size : count_steps(size, count_steps(size, most)), multiple);
}

/// Computes a product whose depth is one block, and whose a is fit to be read in place.
template <class T>
void multiply_layer(const Product<T>& p) {
  constexpr int64_t kSize = sizeof(T);
  if (p.b.column_stride == 1 && p.n % kVectorSize<T> == 0 &&
      p.k * std::max(p.b.row_stride, p.n) * kSize <= kInPlaceBytes) {
    multiply_panels(p);
    return;
  }
  const int64_t width = even_block(p.n, kPackedBlockBytes / kSize / p.k, kPanelWidth<T>);
  const Scratch<T> panels(p.k * width);
  Product<T> block = p;
  block.b = {panels.data(), kPanelWidth<T>, 1};
  for (int64_t j = 0; j < p.n; j += width) {
    block.n = std::min(width, p.n - j);
    block.out = p.out + j;
    block.bias = p.bias != nullptr ? p.bias + j : nullptr;
    pack_panels(corner(p.b, 0, j), p.k, block.n, panels.data());
    multiply_panels(block, p.k * kPanelWidth<T>);
  }
}

/// `multiply_layer` for an a whose rows are not contiguous.
template <class T>
void multiply_copied_layer(const Product<T>& p) {
  const int64_t height = even_block(p.m, kMostCopiedRows, 1);
  // An odd number of cache lines spreads the rows over all the sets of a cache.
  const int64_t stride = (count_steps(p.k, kCacheLineSize<T>) | 1) * kCacheLineSize<T>;
  const Scratch<T> rows(height * stride);
  Product<T> block = p;
  block.a = {rows.data(), stride, 1};
  for (int64_t i = 0; i < p.m; i += height) {
    block.m = std::min(height, p.m - i);
    block.out = p.out + i * p.out_row_stride;
    copy_matrix(corner(p.a, i, 0), block.m, p.k, rows.data(), stride);
    multiply_layer(block);
  }
}

/// Requires that no size is 0.
template <class T>
void multiply_blocked(const Product<T>& p) {
  const int64_t depth = even_block(p.k, kMostBlockDepth, kCacheLineSize<T>);
  Product<T> layer = p;
  for (int64_t i = 0; i < p.k; i += depth) {
    layer.k = std::min(depth, p.k - i);
    layer.a = corner(p.a, 0, i);
    layer.b = corner(p.b, i, 0);
    if (p.a.column_stride == 1 || layer.k * p.a.column_stride * int64_t{sizeof(T)} <= kInPlaceBytes) {
      multiply_layer(layer);
    } else {
      multiply_copied_layer(layer);
    }
    layer.bias = nullptr;
    layer.accumulate = true;
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

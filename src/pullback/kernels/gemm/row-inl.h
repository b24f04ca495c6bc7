// Products of one row with a matrix. They use each element of the matrix once, so they read it in place and in order.
#if defined(PULLBACK_KERNELS_GEMM_ROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_ROW_INL_H_
#undef PULLBACK_KERNELS_GEMM_ROW_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_ROW_INL_H_
#endif

#include <algorithm>

#include "pullback/kernels/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Lines of the matrix that are read side by side. Several streams keep more loads from memory in flight than one.
inline constexpr int kRowStreams = 8;

/// Loads from one of `Count` lines, and fetches the same place of the line that will follow it. Lines are often too
/// short for the hardware to learn that.
template <int Count, class T>
HWY_INLINE auto load_streamed(const T* element, int64_t stride) {
  if constexpr (Count > 1) __builtin_prefetch(element + Count * stride, /*write=*/0, /*locality=*/2);
  return hn::LoadU(hn::ScalableTag<T>(), element);
}

/// Adds to `out` the dot products of a with `Count` contiguous columns of b.
template <int Count, class T>
HWY_INLINE void add_column_dots(const T* a, const T* b, int64_t b_stride, int64_t k, T* out) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[Count];
#pragma GCC unroll 8
  for (int j = 0; j < Count; ++j) sums[j] = hn::Zero(d);
  int64_t i = 0;
  for (; i + kVectorSize<T> <= k; i += kVectorSize<T>) {
    const auto factors = hn::LoadU(d, a + i);
#pragma GCC unroll 8
    for (int j = 0; j < Count; ++j)
      sums[j] = hn::MulAdd(factors, load_streamed<Count>(b + j * b_stride + i, b_stride), sums[j]);
  }
#pragma GCC unroll 8
  for (int j = 0; j < Count; ++j) out[j] += hn::GetLane(hn::SumOfLanes(d, sums[j]));
  for (; i < k; ++i) {
    for (int j = 0; j < Count; ++j) out[j] += a[i] * b[j * b_stride + i];
  }
}

/// Adds to `out` `Count` contiguous rows of b, each times its element of a.
template <int Count, class T>
HWY_INLINE void add_scaled_rows(const T* a, const T* b, int64_t b_stride, int64_t n, T* out) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> factors[Count];
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) factors[i] = hn::Set(d, a[i]);
  int64_t j = 0;
  for (; j + kVectorSize<T> <= n; j += kVectorSize<T>) {
    auto sum = hn::Zero(d);
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i)
      sum = hn::MulAdd(factors[i], load_streamed<Count>(b + i * b_stride + j, b_stride), sum);
    hn::StoreU(hn::Add(sum, hn::LoadU(d, out + j)), d, out + j);
  }
  for (; j < n; ++j) {
    T sum = 0;
    for (int i = 0; i < Count; ++i) sum += a[i] * b[i * b_stride + j];
    out[j] += sum;
  }
}

template <class T>
HWY_INLINE void add_row(const T* row, int64_t n, T* out) {
  const T one = 1;
  add_scaled_rows<1>(&one, row, 0, n, out);
}

/// Whether `multiply_row` can compute the product.
template <class T>
bool is_row_product(const Product<T>& p) {
  return p.m == 1 && p.a.column_stride == 1 && (p.b.row_stride == 1 || p.b.column_stride == 1);
}

/// Computes a product on this thread.
template <class T>
void multiply_row(const Product<T>& p) {
  if (!p.accumulate) std::fill_n(p.out, p.n, T{0});
  if (p.bias != nullptr) add_row(p.bias, p.n, p.out);

  const T* const a = p.a.data;
  const T* const b = p.b.data;
  if (p.b.row_stride == 1 && (p.b.column_stride != 1 || p.k > p.n)) {
    const int64_t stride = p.b.column_stride;
    int64_t j = 0;
    for (; j + kRowStreams <= p.n; j += kRowStreams)
      add_column_dots<kRowStreams>(a, b + j * stride, stride, p.k, p.out + j);
    for (; j < p.n; ++j) add_column_dots<1>(a, b + j * stride, stride, p.k, p.out + j);
  } else {
    const int64_t stride = p.b.row_stride;
    int64_t i = 0;
    for (; i + kRowStreams <= p.k; i += kRowStreams)
      add_scaled_rows<kRowStreams>(a + i, b + i * stride, stride, p.n, p.out);
    for (; i < p.k; ++i) add_scaled_rows<1>(a + i, b + i * stride, stride, p.n, p.out);
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

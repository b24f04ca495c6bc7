// The products of one query's attention, over a few keys or values that are in the cache.
#if defined(PULLBACK_KERNELS_ATTENTION_ONE_QUERY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_ONE_QUERY_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_ONE_QUERY_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_ONE_QUERY_INL_H_
#endif

#include <algorithm>

#include "pullback/kernels/gemm/tile-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Prefetches every `step`th row from `first` up to `end`.
template <class T>
HWY_INLINE void prefetch_rows(Matrix<const T> rows, int64_t first, int64_t end, int64_t step, int64_t width) {
  for (int64_t j = first; j < end; j += step) {
    for (int64_t i = 0; i < width; i += kCacheLineSize<T>) hwy::Prefetch(rows.data + j * rows.row_stride + i);
  }
}

/// If `Count` is the number of lanes, lane j is the dot product of `query` with row first + j, or with row `last` if
/// that is earlier. Each level of the recursion adds neighbouring lanes, and packs the sums of two vectors into one.
template <int Count, class T>
HWY_INLINE simd::Vector<T> dots_with_rows(const T* query, Matrix<const T> rows, int64_t first, int64_t last,
                                          int64_t width) {
  const simd::Tag<T> d;
  const auto row = [=](int64_t j) { return rows.data + std::min(first + j, last) * rows.row_stride; };
#if HWY_TARGET != HWY_SCALAR
  const auto pack = [=](auto low, auto high) HWY_ATTR {
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  };
  if constexpr (Count > 4) {
    return pack(dots_with_rows<Count / 2>(query, rows, first, last, width),
                dots_with_rows<Count / 2>(query, rows, first + Count / 2, last, width));
  }
#endif
  auto sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
  const T *const row0 = row(0), *const row1 = row(1), *const row2 = row(2), *const row3 = row(3);
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    const auto factors = at.load(query);
    sum0 = hn::MulAdd(factors, at.load(row0), sum0);
    sum1 = hn::MulAdd(factors, at.load(row1), sum1);
    sum2 = hn::MulAdd(factors, at.load(row2), sum2);
    sum3 = hn::MulAdd(factors, at.load(row3), sum3);
  });
#if HWY_TARGET != HWY_SCALAR
  if constexpr (Count == 4) return pack(pack(sum0, sum1), pack(sum2, sum3));
  if constexpr (Count == 2) return pack(sum0, sum1);
#endif
  return sum0;
}

/// Adds to `out` each of `count` rows times its weight, `Vectors` vectors of columns at a time and then fewer.
template <class T, int Vectors = 8>
HWY_INLINE void add_weighted_rows(const T* weights, Matrix<const T> rows, int64_t count, int64_t width, T* out) {
  constexpr int64_t kStep = Vectors * kVectorSize<T>;
  for (; width >= kStep; width -= kStep, out += kStep, rows.data += kStep) {
    simd::Vector<T> sums[1][Vectors];
#pragma GCC unroll 8
    for (int i = 0; i < Vectors; ++i) sums[0][i] = hn::Zero(simd::Tag<T>());
    for (int64_t j = 0; j < count; ++j) add_outer_product(sums, weights + j, 0, rows.data + j * rows.row_stride);
    add_to_tile(sums, out, 0);
    store_tile(sums, out, 0);
  }
  if constexpr (Vectors > 1) {
    add_weighted_rows<T, Vectors / 2>(weights, rows, count, width, out);
  } else {
    for (int64_t i = 0; i < width; ++i) {
      for (int64_t j = 0; j < count; ++j) out[i] += weights[j] * rows.data[j * rows.row_stride + i];
    }
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

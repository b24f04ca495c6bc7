#include "pullback/kernels/compressed_rows.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/kernels/strided.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/compressed_rows.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Two sums hide the latency of the additions.
template <class T>
HWY_INLINE T row_times_vector(int64_t first, int64_t last, const int64_t* columns, const T* values, const T* vector) {
  T even = 0, odd = 0;
  for (; first + 2 <= last; first += 2) {
    even += values[first] * vector[columns[first]];
    odd += values[first + 1] * vector[columns[first + 1]];
  }
  return even + (first < last ? odd + values[first] * vector[columns[first]] : odd);
}

/// Sums in registers: four vectors of a row at a time, and then single ones.
template <class T>
HWY_FLATTEN void multiply_compressed_range(CompressedRows pattern, int64_t begin, int64_t end, const T* values,
                                           const T* dense, int64_t width, T* out) {
  constexpr int64_t kStep = simd::kLanes<T>;
  const simd::Tag<T> d;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = pattern.starts[row], last = pattern.starts[row + 1];
    if (width == 1) {
      out[row] = row_times_vector(first, last, pattern.columns, values, dense);
      continue;
    }
    T* const to = out + row * width;
    int64_t done = 0;
    for (; done + 4 * kStep <= width; done += 4 * kStep) {
      auto s0 = hn::Zero(d), s1 = s0, s2 = s0, s3 = s0;
      for (int64_t i = first; i < last; ++i) {
        const T* const from = dense + pattern.columns[i] * width + done;
        const auto factor = hn::Set(d, values[i]);
        s0 = hn::MulAdd(factor, hn::LoadU(d, from), s0);
        s1 = hn::MulAdd(factor, hn::LoadU(d, from + kStep), s1);
        s2 = hn::MulAdd(factor, hn::LoadU(d, from + 2 * kStep), s2);
        s3 = hn::MulAdd(factor, hn::LoadU(d, from + 3 * kStep), s3);
      }
      hn::StoreU(s0, d, to + done);
      hn::StoreU(s1, d, to + done + kStep);
      hn::StoreU(s2, d, to + done + 2 * kStep);
      hn::StoreU(s3, d, to + done + 3 * kStep);
    }
    simd::for_each<T>(width - done, [&](auto at) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (int64_t i = first; i < last; ++i)
        sum = hn::MulAdd(hn::Set(d, values[i]), at.load(dense + pattern.columns[i] * width + done), sum);
      at.store(sum, to + done);
    });
  }
}

template <class T>
HWY_FLATTEN void multiply_sampled_range(CompressedRows pattern, int64_t begin, int64_t end, const T* left,
                                        const T* right, int64_t width, T* out) {
  for (int64_t row = begin; row < end; ++row) {
    const T* const a = left + row * width;
    for (int64_t i = pattern.starts[row]; i < pattern.starts[row + 1]; ++i) {
      const T* const b = right + pattern.columns[i] * width;
      out[i] =
          width == 1 ? *a * *b : simd::sum<T>(width, [&](auto at) HWY_ATTR { return hn::Mul(at.load(a), at.load(b)); });
    }
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

/// Calls `body(begin, end)` on ranges of rows that cost about the same. A row costs one more than it has entries.
void share_compressed_rows(CompressedRows pattern, int64_t width, FunctionRef<void(int64_t, int64_t)> body) {
  const auto row_at = [&](int64_t cost) {
    const auto rows = std::views::iota(int64_t{0}, pattern.rows);
    return std::ranges::partition_point(rows, [&](int64_t row) { return pattern.starts[row] + row < cost; }) -
           rows.begin();
  };
  parallel_for(pattern.starts[pattern.rows] + pattern.rows, grain_for(width + 4), [&](int64_t begin, int64_t end) {
    body(static_cast<int64_t>(row_at(begin)), static_cast<int64_t>(row_at(end)));
  });
}

}  // namespace

template <class T>
void multiply_compressed(CompressedRows pattern, const T* values, const T* dense, int64_t width, T* out) {
  const auto kernel = PULLBACK_DISPATCH(multiply_compressed_range<T>);
  share_compressed_rows(
      pattern, width, [&](int64_t begin, int64_t end) { kernel(pattern, begin, end, values, dense, width, out); });
}

template <class T>
void multiply_sampled(CompressedRows pattern, const T* left, const T* right, int64_t width, T* out) {
  const auto kernel = PULLBACK_DISPATCH(multiply_sampled_range<T>);
  share_compressed_rows(
      pattern, width, [&](int64_t begin, int64_t end) { kernel(pattern, begin, end, left, right, width, out); });
}

template void multiply_compressed(CompressedRows, const float*, const float*, int64_t, float*);
template void multiply_compressed(CompressedRows, const double*, const double*, int64_t, double*);
template void multiply_sampled(CompressedRows, const float*, const float*, int64_t, float*);
template void multiply_sampled(CompressedRows, const double*, const double*, int64_t, double*);

void compress_rows(int64_t count, const int64_t* rows, const int64_t* columns, int64_t row_count, int64_t* starts,
                   int64_t* sorted_columns, int64_t* order) {
  std::fill_n(starts, row_count + 1, 0);
  for (int64_t i = 0; i < count; ++i) ++starts[rows[i]];
  // Each row's mark begins at the row's end, and moves to its start as the row is filled from behind.
  std::inclusive_scan(starts, starts + row_count + 1, starts);
  for (int64_t i = count - 1; i >= 0; --i) {
    const int64_t place = --starts[rows[i]];
    sorted_columns[place] = columns[i];
    order[place] = i;
  }
}

}  // namespace pullback::kernels
#endif

// Copies of strided matrices into the layouts that the tiles of a product read. They widen halves on the way.
#if defined(PULLBACK_KERNELS_GEMM_PACK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_PACK_INL_H_
#undef PULLBACK_KERNELS_GEMM_PACK_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_PACK_INL_H_
#endif

#include <algorithm>

#include "pullback/kernels/gemm/tile-inl.h"
#include "pullback/kernels/simd/load_as-inl.h"
#include "pullback/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Rows that lie far apart defeat the hardware's prefetcher, so copies fetch this many ahead.
inline constexpr int64_t kRowsAhead = 8;

/// The contiguous rows or columns of a matrix, or some of them.
template <class T>
struct Lines {
  const T* data;
  int64_t stride;
  const int32_t* picks = nullptr;

  const T* operator[](int64_t i) const { return data + (picks != nullptr ? picks[i] : i) * stride; }
  Lines from(int64_t first) const {
    return picks != nullptr ? Lines{data, stride, picks + first} : Lines{data + first * stride, stride};
  }
  /// The same lines, without their first `count` elements.
  Lines without(int64_t count) const { return {data + count, stride, picks}; }
};

/// Squares are transposed in the widest vectors whose lanes one instruction can shuffle freely.
template <class T>
using SquareTag = hn::CappedTag<T, (HWY_TARGET == HWY_AVX3 ? 64 : 16) / sizeof(T)>;

/// Transposes a square whose side is a vector, and which starts at element `first` of each line.
template <class D, class From, class T>
HWY_INLINE void transpose_square(D d, Lines<From> from, int64_t first, T* to, int64_t to_stride) {
  constexpr int kSide = hn::MaxLanes(D());
  hn::Vec<D> rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) rows[i] = load_as(d, from[i] + first);
  simd::transpose(rows);
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
}

/// Copies `count` lines of `length` elements to the columns of a matrix with contiguous rows. It finishes each cache
/// line of both sides in one visit, since lines that lie a power of two apart evict each other. It prefetches the
/// source a band ahead and a wide destination a block ahead, which are jumps that the hardware does not foresee.
template <class D, class From, class T>
void transpose_lines(D d, Lines<From> from, int64_t count, int64_t length, T* to, int64_t to_stride) {
  constexpr int64_t kSide = hn::MaxLanes(D());
  constexpr int64_t kLine = kCacheLineSize<T>;
  const int64_t columns = count - count % kSide, rows = length - length % kSide;
  for (int64_t left = 0; left < columns; left += kLine) {
    const int64_t right = std::min(left + kLine, columns);
    for (int64_t top = 0; top < rows; top += kLine) {
      const int64_t bottom = std::min(top + kLine, rows);
      for (int64_t j = left; j < right; j += kSide) {
        const Lines<From> band = from.from(j);
        const From* const ahead = band[0] + kLine * from.stride + top;
#pragma GCC unroll 16
        for (int64_t l = 0; l < kSide; ++l) hwy::Prefetch(ahead + l * from.stride);
        if (to_stride > kPanelWidth<T>) {
#pragma GCC unroll 16
          for (int64_t l = 0; l < kSide; ++l) hwy::Prefetch(to + (top + kLine + j + l - left) * to_stride + left);
        }
        for (int64_t i = top; i < bottom; i += kSide) transpose_square(d, band, i, to + i * to_stride + j, to_stride);
      }
    }
  }
  const auto transpose_edge = [&](int64_t top, int64_t left, int64_t right) HWY_ATTR {
    if (top == length || left == right) return;
    if constexpr (kSide * sizeof(T) > 16) {
      transpose_lines(hn::Full128<T>(), from.from(left).without(top), right - left, length - top,
                      to + top * to_stride + left, to_stride);
    } else {
      for (int64_t j = left; j < right; ++j) {
        for (int64_t i = top; i < length; ++i) to[i * to_stride + j] = from[j][i];
      }
    }
  };
  transpose_edge(rows, 0, columns);
  transpose_edge(0, columns, count);
}

/// Copies `count` lines of `length` elements to the rows of a matrix.
template <class From, class T>
void copy_lines(Lines<From> from, int64_t count, int64_t length, T* to, int64_t to_stride) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i < count; ++i, to += to_stride) {
    const From* const line = from[i];
    int64_t j = 0;
    for (; j + kVectorSize<T> <= length; j += kVectorSize<T>) {
      hwy::Prefetch(line + kRowsAhead * from.stride + j);
      hwy::Prefetch(to + kRowsAhead * to_stride + j);
      hn::StoreU(load_as(d, line + j), d, to + j);
    }
    for (; j < length; ++j) to[j] = line[j];
  }
}

/// Copies a matrix to one with contiguous rows. `picks` chooses among its rows if those are contiguous, and otherwise
/// among its columns, which must then be.
template <class T, class From = T>
void copy_matrix(Matrix<const From> from, int64_t rows, int64_t columns, T* to, int64_t to_stride, Picks picks = {}) {
  if (from.column_stride == 1) {
    copy_lines(Lines<From>{from.data, from.row_stride, picks.data()}, rows, columns, to, to_stride);
  } else if (from.row_stride == 1) {
    transpose_lines(
        SquareTag<T>(), Lines<From>{from.data, from.column_stride, picks.data()}, columns, rows, to, to_stride);
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[i * to_stride + j] = *corner(from, i, j).data;
    }
  }
}

/// Like `copy_matrix`, but pads each row with zeros to a whole number of vectors. Uninitialised padding could be
/// denormal, and so slow to multiply.
template <class T, class From = T>
void copy_padded(Matrix<const From> from, int64_t rows, int64_t columns, T* to, int64_t to_stride, Picks picks = {}) {
  if (const int64_t ragged = columns % kVectorSize<T>; ragged != 0) {
    const hn::ScalableTag<T> d;
    for (int64_t i = 0; i < rows; ++i) hn::StoreU(hn::Zero(d), d, to + i * to_stride + columns - ragged);
  }
  copy_matrix(from, rows, columns, to, to_stride, picks);
}

/// `pack_panels` for contiguous rows and whole panels. It goes across bands of rows, since going down a panel would
/// read one cache line from each page.
template <class T, class From>
void pack_row_bands(Lines<From> b, int64_t rows, int64_t columns, T* panels) {
  const hn::ScalableTag<T> d;
  for (int64_t top = 0; top < rows; top += kRowsAhead) {
    const int64_t bottom = std::min(top + kRowsAhead, rows);
    for (int64_t left = 0; left < columns; left += kPanelWidth<T>) {
      for (int64_t i = top; i < bottom; ++i) {
        const From* const from = b[i] + left;
        T* const to = panels + left * rows + i * kPanelWidth<T>;
#pragma GCC unroll 4
        for (int64_t j = 0; j < kPanelWidth<T>; j += kCacheLineSize<From>)
          hwy::Prefetch(from + kRowsAhead * b.stride + j);
#pragma GCC unroll 4
        for (int64_t j = 0; j < kPanelWidth<T>; j += kVectorSize<T>) hn::Store(load_as(d, from + j), d, to + j);
      }
    }
  }
}

/// Copies `b`, or the picks among its contiguous rows, to contiguous panels of `rows * kPanelWidth` elements each.
template <class T, class From = T>
void pack_panels(Matrix<const From> b, int64_t rows, int64_t columns, T* panels, Picks picks = {}) {
  constexpr int64_t kWidth = kPanelWidth<T>;
  const int64_t banded = b.column_stride == 1 ? columns - columns % kWidth : 0;
  pack_row_bands(Lines<From>{b.data, b.row_stride, picks.data()}, rows, banded, panels);
  for (int64_t j = banded; j < columns; j += kWidth) {
    copy_padded(corner(b, 0, j), rows, std::min(kWidth, columns - j), panels + j * rows, kWidth, picks);
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Copies of strided matrices into the layouts that the tiles of a product read.
#if defined(PULLBACK_KERNELS_GEMM_PACK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_PACK_INL_H_
#undef PULLBACK_KERNELS_GEMM_PACK_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_PACK_INL_H_
#endif

#include <algorithm>

#include "pullback/kernels/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Rows that lie far apart defeat the hardware's prefetcher, so copies fetch this many ahead.
inline constexpr int64_t kRowsAhead = 8;

/// Squares are transposed in 128-bit vectors, the widest that every target shuffles at full speed.
template <class T>
using SquareTag = hn::CappedTag<T, 16 / sizeof(T)>;

/// Transposes a square whose side is a vector of `SquareTag`.
template <class T>
HWY_INLINE void transpose_square(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  const SquareTag<T> d;
  constexpr int kSide = hn::MaxLanes(d);
  hn::Vec<decltype(d)> rows[kSide];
#pragma GCC unroll 4
  for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(d, from + i * from_stride);
#if HWY_TARGET != HWY_SCALAR
  // Each perfect shuffle rotates the bits of an element's (row, column) index by one.
#pragma GCC unroll 2
  for (int round = 0; round < kSide / 2; ++round) {
    hn::Vec<decltype(d)> shuffled[kSide];
#pragma GCC unroll 2
    for (int i = 0; i < kSide / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i) rows[i] = shuffled[i];
  }
#endif
#pragma GCC unroll 4
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
}

/// `copy_matrix` for a source with contiguous columns, and sizes that are whole squares. It finishes each cache line
/// of both sides in one visit, since lines that lie a power of two apart evict each other. It prefetches the
/// source a band ahead and the destination a block ahead, which are jumps that the hardware does not foresee.
template <class T>
void transpose_squares(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to, int64_t to_stride) {
  constexpr int64_t kSide = hn::MaxLanes(SquareTag<T>());
  constexpr int64_t kLine = kCacheLineSize<T>;
  for (int64_t left = 0; left < columns; left += kLine) {
    const int64_t right = std::min(left + kLine, columns);
    for (int64_t top = 0; top < rows; top += kLine) {
      const int64_t bottom = std::min(top + kLine, rows);
      for (int64_t j = left; j < right; j += kSide) {
#pragma GCC unroll 4
        for (int64_t l = j; l < j + kSide; ++l) {
          hwy::Prefetch(from + (l + kLine) * from_stride + top);
          hwy::Prefetch(to + (top + kLine + l - left) * to_stride + left);
        }
        for (int64_t i = top; i < bottom; i += kSide) {
          transpose_square(from + j * from_stride + i, from_stride, to + i * to_stride + j, to_stride);
        }
      }
    }
  }
}

/// Copies a matrix to one with contiguous rows.
template <class T>
void copy_matrix(Matrix<const T> from, int64_t rows, int64_t columns, T* to, int64_t to_stride) {
  int64_t copied_rows = 0;
  int64_t copied_columns = 0;
  if (from.column_stride == 1) {
    const hn::ScalableTag<T> d;
    copied_rows = rows;
    copied_columns = columns - columns % kVectorSize<T>;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < copied_columns; j += kVectorSize<T>) {
        hwy::Prefetch(from.data + (i + kRowsAhead) * from.row_stride + j);
        hwy::Prefetch(to + (i + kRowsAhead) * to_stride + j);
        hn::StoreU(hn::LoadU(d, from.data + i * from.row_stride + j), d, to + i * to_stride + j);
      }
    }
  } else if (from.row_stride == 1) {
    constexpr int64_t kSide = hn::MaxLanes(SquareTag<T>());
    copied_rows = rows - rows % kSide;
    copied_columns = columns - columns % kSide;
    transpose_squares(from.data, from.column_stride, copied_rows, copied_columns, to, to_stride);
  }
  for (int64_t i = copied_columns == columns ? copied_rows : 0; i < rows; ++i) {
    for (int64_t j = i < copied_rows ? copied_columns : 0; j < columns; ++j) {
      to[i * to_stride + j] = from.data[i * from.row_stride + j * from.column_stride];
    }
  }
}

/// Like `copy_matrix`, but pads each row with zeros to a whole number of vectors. Uninitialised padding could be
/// denormal, and so slow to multiply.
template <class T>
void copy_padded(Matrix<const T> from, int64_t rows, int64_t columns, T* to, int64_t to_stride) {
  if (const int64_t ragged = columns % kVectorSize<T>; ragged != 0) {
    const hn::ScalableTag<T> d;
    for (int64_t i = 0; i < rows; ++i) hn::StoreU(hn::Zero(d), d, to + i * to_stride + columns - ragged);
  }
  copy_matrix(from, rows, columns, to, to_stride);
}

/// `pack_panels` for contiguous rows and whole panels. It goes across bands of rows, since going down a panel would
/// read one cache line from each page.
template <class T>
void pack_row_bands(const T* b, int64_t stride, int64_t rows, int64_t columns, T* panels) {
  const hn::ScalableTag<T> d;
  for (int64_t top = 0; top < rows; top += kRowsAhead) {
    const int64_t bottom = std::min(top + kRowsAhead, rows);
    for (int64_t left = 0; left < columns; left += kPanelWidth<T>) {
      for (int64_t i = top; i < bottom; ++i) {
        const T* const from = b + i * stride + left;
        T* const to = panels + left * rows + i * kPanelWidth<T>;
        hwy::Prefetch(from + kRowsAhead * stride);
#pragma GCC unroll 4
        for (int64_t j = 0; j < kPanelWidth<T>; j += kVectorSize<T>) hn::Store(hn::LoadU(d, from + j), d, to + j);
      }
    }
  }
}

/// Copies `b` to contiguous panels, each of `rows * kPanelWidth` elements.
template <class T>
void pack_panels(Matrix<const T> b, int64_t rows, int64_t columns, T* panels) {
  constexpr int64_t kWidth = kPanelWidth<T>;
  const int64_t banded = b.column_stride == 1 ? columns - columns % kWidth : 0;
  pack_row_bands(b.data, b.row_stride, rows, banded, panels);
  for (int64_t j = banded; j < columns; j += kWidth) {
    copy_padded(corner(b, 0, j), rows, std::min(kWidth, columns - j), panels + j * rows, kWidth);
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

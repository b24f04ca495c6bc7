// Transposes floats in squares of whole vectors.
#if defined(PULLBACK_KERNELS_SIMD_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_TRANSPOSE_INL_H_
#undef PULLBACK_KERNELS_SIMD_TRANSPOSE_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_TRANSPOSE_INL_H_
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <bit>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::simd {

inline constexpr int64_t kSquareSide = kLanes<float>;

/// Transposes a square of as many vectors as each has lanes.
template <class V, int64_t Side>
HWY_INLINE void transpose([[maybe_unused]] V (&rows)[Side]) {
#if HWY_TARGET != HWY_SCALAR
  // Each round rotates the bits of an element's (row, column) index by one.
  constexpr int kRounds = std::countr_zero(uint64_t{Side});
  const hn::DFromV<V> d;
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
    V dealt[Side];
#pragma GCC unroll 8
    for (int64_t i = 0; i < Side / 2; ++i) {
      dealt[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
      dealt[i + Side / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < Side; ++i) rows[i] = dealt[i];
  }
#endif
}

/// Many rows side by side are more than the hardware's prefetcher follows, so each is fetched this far ahead.
inline constexpr int64_t kElementsAhead = 64;

/// Takes `rows` rows, at most a vector's worth, that lie `stride` apart, and stores column `i` as a vector at
/// `place(i)`. Its other lanes are zeros.
template <class Place>
HWY_INLINE void rows_to_lanes(const float* from, int64_t stride, int64_t rows, int64_t columns, const Place& place) {
  const Tag<float> d;
  if (columns < kSquareSide) {
    for (int64_t i = 0; i < columns; ++i) {
      float* const to = place(i);
      hn::StoreU(hn::Zero(d), d, to);
      for (int64_t j = 0; j < rows; ++j) to[j] = from[j * stride + i];
    }
    return;
  }
  // The last square overlaps the one before it.
  for (int64_t next = 0; next < columns; next += kSquareSide) {
    const int64_t i = std::min(next, columns - kSquareSide);
    Vector<float> square[kSquareSide];
    const float* row = from + i;
#pragma GCC unroll 16
    for (int64_t j = 0; j < kSquareSide; ++j, row += stride) {
      square[j] = hn::Zero(d);
      if (j >= rows) continue;
      square[j] = hn::LoadU(d, row);
      __builtin_prefetch(row + kElementsAhead, /*write=*/0, /*locality=*/2);
    }
    transpose(square);
#pragma GCC unroll 16
    for (int64_t j = 0; j < kSquareSide; ++j) hn::StoreU(square[j], d, place(i + j));
  }
}

/// The reverse of `rows_to_lanes`.
template <class Place>
HWY_INLINE void lanes_to_rows(const Place& place, int64_t rows, int64_t columns, float* to, int64_t stride) {
  const Tag<float> d;
  if (columns < kSquareSide) {
    for (int64_t i = 0; i < columns; ++i) {
      for (int64_t j = 0; j < rows; ++j) to[j * stride + i] = place(i)[j];
    }
    return;
  }
  for (int64_t next = 0; next < columns; next += kSquareSide) {
    const int64_t i = std::min(next, columns - kSquareSide);
    Vector<float> square[kSquareSide];
#pragma GCC unroll 16
    for (int64_t j = 0; j < kSquareSide; ++j) square[j] = hn::LoadU(d, place(i + j));
    transpose(square);
    float* row = to + i;
#pragma GCC unroll 16
    for (int64_t j = 0; j < kSquareSide; ++j, row += stride) {
      if (j >= rows) continue;
      hn::StoreU(square[j], d, row);
      __builtin_prefetch(row + kElementsAhead, /*write=*/0, /*locality=*/2);
    }
  }
}

/// Transposes planes [channels, pixels] into pixels [pixels, channels], whose channels it pads with zeros to a whole
/// number of vectors.
inline HWY_NOINLINE void planes_to_pixels(const float* planes, int64_t plane_stride, int64_t channels, int64_t count,
                                          float* pixels, int64_t pixel_stride) {
  for (int64_t c = 0; c < channels; c += kSquareSide) {
    rows_to_lanes(planes + c * plane_stride, plane_stride, std::min(kSquareSide, channels - c), count, [=](int64_t i) {
      return pixels + i * pixel_stride + c;
    });
  }
}

/// The reverse of `planes_to_pixels`.
inline HWY_NOINLINE void pixels_to_planes(const float* pixels, int64_t pixel_stride, int64_t channels, int64_t count,
                                          float* planes, int64_t plane_stride) {
  for (int64_t c = 0; c < channels; c += kSquareSide) {
    lanes_to_rows([=](int64_t i) { return pixels + i * pixel_stride + c; }, std::min(kSquareSide, channels - c), count,
                  planes + c * plane_stride, plane_stride);
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif

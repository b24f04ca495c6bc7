// The matrices that a convolution multiplies, for a block of points at a time.
#if defined(PULLBACK_KERNELS_CONVOLUTION_PATCHES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_PATCHES_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_PATCHES_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_PATCHES_INL_H_
#endif

#include <algorithm>
#include <span>
#include <vector>

#include "pullback/base/scratch.h"
#include "pullback/kernels/convolution/plane_patches-inl.h"
#include "pullback/kernels/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Takes a few rows at a time, and loops over those innermost, because they all end in the same part of a vector.
HWY_INLINE void copy_short_rows(const float* from, int64_t from_stride, int64_t rows, int64_t count, float* to,
                                int64_t to_stride) {
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < rows; first += kRows) {
    const int64_t end = std::min(first + kRows, rows);
    simd::for_each<float>(count, [=](auto at) HWY_ATTR {
#pragma GCC unroll 2
      for (int64_t i = first; i < end; ++i) at.store(at.load(from + i * from_stride), to + i * to_stride);
    });
  }
}

/// What a block of points reads from some channels, as a matrix [terms, points]. The terms are ordered as in a filter:
/// by channel and then by tap, or the other way round if the channels are last.
class Patches {
 public:
  /// If `in_panels`, the channels are not last, and the points are cut into the panels of a product's second operand.
  Patches(const Correlation& c, const CorrelatedImages& images, const float* data, int64_t most_terms,
          int64_t most_points, bool in_panels)
      : c_(c),
        images_(images),
        data_(data),
        in_panels_(in_panels),
        stride_(in_panels ? kPanelWidth<float> : spread_stride(images.channels_last ? most_terms : most_points)),
        space_(images.channels_last ? most_points * stride_ : most_terms * pad_to(most_points, stride_)) {}

  /// Panels lie `terms * kPanelWidth` apart, and end in zeros. The matrix is valid until the next call.
  Matrix<const float> read(std::span<const Tap> taps, PointBlock block, int64_t channel, int64_t channels) {
    if (!in_panels_ && lies_in_place(c_, images_, taps, block)) return matrix_in_place(images_, data_, channel, block);
    if (block != block_ || !std::ranges::equal(taps, taps_, {}, &Tap::offset, &Tap::offset)) locate(taps, block);
    if (channel != channel_ || channels != channels_) {
      if (images_.channels_last) {
        copy_pixels(channel, channels);
      } else {
        const int64_t panel_stride = kPanelWidth<float> * (in_panels_ ? channels * std::ssize(taps) : 1);
        planes_.copy<kTileVectors>(channel, channels, space_.data(), stride_, panel_stride);
      }
      channel_ = channel;
      channels_ = channels;
    }
    const Matrix<const float> rows = {space_.data(), stride_, 1};
    return images_.channels_last ? transposed(rows) : rows;
  }

 private:
  /// An odd number of cache lines spreads rows over all the sets of a cache.
  static int64_t spread_stride(int64_t size) {
    return (count_steps(size, kCacheLineSize<float>) | 1) * kCacheLineSize<float>;
  }

  void locate(std::span<const Tap> taps, PointBlock block) {
    taps_ = taps;
    block_ = block;
    channels_ = 0;
    if (images_.channels_last) {
      find_runs(images_, c_.points, taps, block, runs_);
    } else {
      planes_.locate(taps, block);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void copy_pixels(int64_t channel, int64_t channels) const {
    const int64_t pixel = images_.position_stride, stride = stride_;
    for (const PointRun& run : runs_) {
      float* const to = space_.data() + run.point * stride + run.tap * channels;
      if (!run.is_inside) {
        simd::for_each<float>(run.taps * channels, [&](auto at) HWY_ATTR {
          for (int64_t i = 0; i < run.count; ++i) at.store(simd::broadcast(0.0F), to + i * stride);
        });
        continue;
      }
      const int64_t together = channels == pixel ? run.taps : 1;
      for (int64_t tap = 0; tap < run.taps; tap += together) {
        copy_short_rows(data_ + run.element + tap * pixel + channel, images_.step[2] * pixel, run.count,
                        together * channels, to + tap * channels, stride);
      }
    }
  }

  const Correlation& c_;
  const CorrelatedImages& images_;
  const float* data_;
  bool in_panels_;
  int64_t stride_;
  Scratch<float> space_;
  // What the space holds, and where that lies in the images.
  std::span<const Tap> taps_;
  PointBlock block_;
  int64_t channel_ = 0;
  int64_t channels_ = 0;
  PlanePatches planes_{c_, images_, data_};
  std::vector<PointRun> runs_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Copies between images and the matrices that a convolution multiplies, for a block of points at a time.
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
#include "pullback/kernels/convolution/correlation.h"
#include "pullback/kernels/gemm/tile-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Consecutive points, which are numbered through the whole batch.
struct PointBlock {
  int64_t first = 0;
  int64_t count = 0;

  bool operator==(const PointBlock&) const = default;
};

/// Points of one line that meet a tap inside the image.
struct PatchRun {
  int64_t point;  ///< The first, counted from the start of the block.
  int64_t count;
  int64_t tap;
  int64_t element;  ///< The offset in the images at which the first point meets the tap, for channel 0.
};

/// Finds the runs of a block, none of which crosses a multiple of `cut` points. Returns whether they leave gaps.
inline bool find_runs(const CorrelatedImages& images, const Triple& points, std::span<const Tap> taps, PointBlock block,
                      int64_t cut, std::vector<PatchRun>& runs) {
  runs.clear();
  const int64_t line = block.first / points[2];
  int64_t image = line / points[1] / points[0], z = line / points[1] % points[0], y = line % points[1];
  int64_t x = block.first % points[2], covered = 0;
  for (int64_t done = 0, next_cut = cut; done < block.count;) {
    const int64_t count = std::min({points[2] - x, block.count - done, next_cut - done});
    for (int64_t i = 0; i < std::ssize(taps); ++i) {
      const Tap& tap = taps[i];
      const int64_t begin = std::max(x, tap.begin[2]), end = std::min(x + count, tap.end[2]);
      if (begin >= end || y < tap.begin[1] || y >= tap.end[1] || z < tap.begin[0] || z >= tap.end[0]) continue;
      const int64_t row = (z * images.step[0] + tap.offset[0]) * images.size[1] + (y * images.step[1] + tap.offset[1]);
      const int64_t position = row * images.size[2] + (begin * images.step[2] + tap.offset[2]);
      runs.push_back(
          {done + begin - x, end - begin, i, image * images.image_stride + position * images.position_stride});
      covered += end - begin;
    }
    done += count;
    if (done == next_cut) next_cut += cut;
    if (x += count; x < points[2]) continue;
    x = 0;
    if (++y < points[1]) continue;
    y = 0;
    if (++z < points[0]) continue;
    z = 0;
    ++image;
  }
  return covered < block.count * std::ssize(taps);
}

/// Copies `rows` rows of `count` elements, which lie `from.column_stride` apart, to contiguous ones.
HWY_INLINE void gather_rows(Matrix<const float> from, int64_t rows, int64_t count, float* to, int64_t to_stride) {
  // Rows are short, so the loop over them is the inner one.
  const auto for_each_row = [&](const auto& copy) HWY_ATTR {
    const float* row = from.data;
    float* out = to;
#pragma GCC unroll 2
    for (int64_t left = rows; left > 0; --left, row += from.row_stride, out += to_stride) copy(row, out);
  };
  if (from.column_stride == 1) {
    return simd::for_each<float>(count, [&](auto at) HWY_ATTR {
      for_each_row([=](const float* row, float* out) HWY_ATTR { at.store(at.load(row), out); });
    });
  }
#if HWY_TARGET != HWY_SCALAR
  if (from.column_stride == 2) {
    constexpr int64_t kLanes = kVectorSize<float>;
    const simd::Tag<float> d;
    int64_t j = 0;
    for (; j + kLanes < count; j += kLanes) {
      for_each_row([=](const float* row, float* out) HWY_ATTR {
        hn::StoreU(hn::ConcatEven(d, hn::LoadU(d, row + 2 * j + kLanes), hn::LoadU(d, row + 2 * j)), d, out + j);
      });
    }
    // The element after the last may lie outside the images.
    const int64_t left = count - j, span = 2 * left - 1;
    if (span < kLanes) {
      return for_each_row([=](const float* row, float* out) HWY_ATTR {
        simd::store_first(hn::ConcatEven(d, hn::Zero(d), simd::load_first(d, row + 2 * j, span)), d, out + j, left);
      });
    }
    return for_each_row([=](const float* row, float* out) HWY_ATTR {
      const auto last = hn::ConcatEven(d, simd::load_first(d, row + 2 * j + kLanes, span - kLanes), hn::LoadU(d, row + 2 * j));
      left == kLanes ? hn::StoreU(last, d, out + j) : simd::store_first(last, d, out + j, left);
    });
  }
#endif
  for_each_row([=](const float* row, float* out) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j) out[j] = row[j * from.column_stride];
  });
}

/// The reverse of `gather_rows`.
HWY_INLINE void scatter_rows(const float* from, int64_t from_stride, int64_t rows, int64_t count, Matrix<float> to) {
  if (to.column_stride == 1) return gather_rows({from, from_stride, 1}, rows, count, to.data, to.row_stride);
  for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j) to.data[i * to.row_stride + j * to.column_stride] = from[i * from_stride + j];
  }
}

/// Planes that lie a power of two apart evict each other, so only this many are copied side by side.
inline constexpr int64_t kChannelsAtOnce = 8;

/// A stride of an odd number of cache lines, which spreads rows of `size` elements over all the sets of a cache.
inline int64_t spread_stride(int64_t size) {
  return (count_steps(size, kCacheLineSize<float>) | 1) * kCacheLineSize<float>;
}

/// Whether a block's points are evenly spaced elements of the images, so that they form a matrix in place.
inline bool lies_in_place(const Correlation& c, const CorrelatedImages& images, std::span<const Tap> taps,
                          PointBlock block) {
  const int64_t positions = volume_of(c.points);
  return taps.size() == 1 && taps[0].offset == Triple{} && images.size == c.points && images.step == Triple{1, 1, 1} &&
         (c.channels_last || block.first % positions + block.count <= positions);
}

/// [channels, points], where `lies_in_place` holds.
template <class T>
Matrix<T> matrix_in_place(const CorrelatedImages& images, T* data, int64_t channel, PointBlock block) {
  const int64_t positions = volume_of(images.size);
  return {data + block.first / positions * images.image_stride + block.first % positions * images.position_stride +
              channel * images.channel_stride,
          images.channel_stride, images.position_stride};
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
        stride_(in_panels ? kPanelWidth<float> : spread_stride(c.channels_last ? most_terms : most_points)),
        space_(c.channels_last ? most_points * stride_ : most_terms * pad_to(most_points, stride_)) {}

  /// Panels lie `terms * kPanelWidth` apart. The matrix is valid until the next call.
  Matrix<const float> read(std::span<const Tap> taps, PointBlock block, int64_t channel, int64_t channels) {
    if (!in_panels_ && lies_in_place(c_, images_, taps, block)) return matrix_in_place(images_, data_, channel, block);
    if (taps.data() != taps_ || block != block_) {
      has_gaps_ = find_runs(images_, c_.points, taps, block, in_panels_ ? stride_ : block.count, runs_) ||
                  (in_panels_ && block.count % kVectorSize<float> != 0);
      taps_ = taps.data();
      block_ = block;
      channels_ = 0;
    }
    // The same runs of as many channels leave the same gaps, which still hold their zeros.
    const int64_t terms = channels * std::ssize(taps);
    if (std::exchange(channels_, channels) != channels && has_gaps_)
      std::fill_n(space_.data(), c_.channels_last ? block.count * stride_ : terms * pad_to(block.count, stride_), 0.0F);

    const float* const first = data_ + channel * images_.channel_stride;
    if (c_.channels_last) {
      copy_pixels(first);
      return {space_.data(), 1, stride_};
    }
    copy_planes(first, std::ssize(taps));
    return {space_.data(), stride_, 1};
  }

 private:
  HWY_NOINLINE HWY_FLATTEN void copy_pixels(const float* first) const {
    for (const PatchRun& run : runs_) {
      gather_rows({first + run.element, images_.step[2] * images_.position_stride, 1}, run.count, channels_,
                  space_.data() + run.point * stride_ + run.tap * channels_, stride_);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void copy_planes(const float* first, int64_t taps) const {
    const int64_t plane = images_.channel_stride, step = images_.step[2], stride = stride_;
    const int64_t panel_gap = in_panels_ ? (channels_ * taps - 1) * kPanelWidth<float> : 0;
    for (int64_t channel = 0; channel < channels_; channel += kChannelsAtOnce) {
      const int64_t channels = std::min(kChannelsAtOnce, channels_ - channel);
      float* const to = space_.data() + channel * taps * stride;
      for (const PatchRun& run : runs_) {
        gather_rows({first + channel * plane + run.element, plane, step}, channels, run.count,
                    to + run.point / kPanelWidth<float> * panel_gap + run.point + run.tap * stride, taps * stride);
      }
    }
  }

  const Correlation& c_;
  const CorrelatedImages& images_;
  const float* data_;
  bool in_panels_;
  int64_t stride_;
  Scratch<float> space_;
  // What the space holds.
  const Tap* taps_ = nullptr;
  PointBlock block_;
  int64_t channels_ = 0;
  std::vector<PatchRun> runs_;
  bool has_gaps_ = false;
};

/// Cuts the points of a batch into blocks of at most about `most`.
class PointBlocks {
 public:
  PointBlocks(const Correlation& c, int64_t most) {
    // A block inside one image can be used in place, but the last block of each image may end in an unfilled vector.
    constexpr int64_t kLeastWholeVectors = 128, kLeastRagged = 1024;
    const int64_t positions = volume_of(c.points);
    const bool by_image =
        !c.channels_last && positions >= (positions % kVectorSize<float> == 0 ? kLeastWholeVectors : kLeastRagged);
    stretch_ = by_image ? positions : c.batch * positions;
    size_ = even_block(stretch_, most, kPanelWidth<float>);
    in_stretch_ = count_steps(stretch_, size_);
    count_ = in_stretch_ * (by_image ? c.batch : 1);
  }

  int64_t count() const { return count_; }
  int64_t largest() const { return size_; }

  PointBlock operator[](int64_t index) const {
    const int64_t start = index % in_stretch_ * size_;
    return {index / in_stretch_ * stretch_ + start, std::min(size_, stretch_ - start)};
  }

 private:
  int64_t stretch_;
  int64_t size_;
  int64_t in_stretch_;
  int64_t count_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

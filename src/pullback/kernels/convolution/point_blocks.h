// Blocks of a correlation's points, and where they meet its images.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "pullback/kernels/convolution/correlation.h"
#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {

/// Consecutive points, which are numbered through the whole batch.
struct PointBlock {
  int64_t first = 0;
  int64_t count = 0;

  bool operator==(const PointBlock&) const = default;
};

/// Cuts the points of a batch into blocks of at most about `most`, in whole panels.
class PointBlocks {
 public:
  PointBlocks(const Correlation& c, int64_t most, int64_t lanes, int64_t panel) {
    // A block inside one image can be used in place, but the last block of each image may end in an unfilled vector.
    constexpr int64_t kLeastWholeVectors = 128, kLeastRagged = 1024;
    const int64_t positions = volume_of(c.points);
    const bool by_image =
        !c.result.channels_last && positions >= (positions % lanes == 0 ? kLeastWholeVectors : kLeastRagged);
    stretch_ = by_image ? positions : c.batch * positions;
    size_ = even_block(stretch_, most, panel);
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

/// Walks along points line by line.
class PointCursor {
 public:
  PointCursor(const CorrelatedImages& images, const Triple& points, int64_t point)
      : images_(images),
        points_(points),
        image_(point / volume_of(points)),
        at_{point / points[2] / points[1] % points[0], point / points[2] % points[1], point % points[2]} {}

  const Triple& at() const { return at_; }
  int64_t left_in_line() const { return points_[2] - at_[2]; }

  /// The offset in the images of channel 0 under a tap without an offset. Like `Tap::distance`, it may wrap around.
  uint64_t origin() const {
    const auto along = [&](size_t axis) { return static_cast<uint64_t>(at_[axis]) * images_.step[axis]; };
    return image_ * images_.image_stride +
           ((along(0) * images_.size[1] + along(1)) * images_.size[2] + along(2)) * images_.position_stride;
  }

  /// Moves at most to the start of the next line.
  void advance(int64_t count) {
    if (at_[2] += count; at_[2] < points_[2]) return;
    at_[2] = 0;
    if (++at_[1] < points_[1]) return;
    at_[1] = 0;
    if (++at_[0] < points_[0]) return;
    at_[0] = 0;
    ++image_;
  }

 private:
  const CorrelatedImages& images_;
  Triple points_;
  int64_t image_;
  Triple at_;
};

/// Of `count` points of one line from `at` on, the range that meets the tap inside the image. It is empty unless the
/// first value is the smaller.
inline std::array<int64_t, 2> points_inside(const Tap& tap, const Triple& at, int64_t count) {
  if (at[1] < tap.begin[1] || at[1] >= tap.end[1] || at[0] < tap.begin[0] || at[0] >= tap.end[0]) return {0, 0};
  return {std::max<int64_t>(tap.begin[2] - at[2], 0), std::min(tap.end[2] - at[2], count)};
}

/// Points that meet some consecutive taps at evenly spaced elements inside the images, or else all outside them.
struct PointRun {
  int64_t point;  ///< The first, counted from the start of the block.
  int64_t count;
  int64_t tap;
  int64_t taps;  ///< They meet neighbouring positions.
  bool is_inside;
  int64_t element;  ///< If so, the offset in the images at which the first point meets the first tap, for channel 0.
};

/// Replaces `runs` with those of a block.
void find_runs(const CorrelatedImages& images, const Triple& points, std::span<const Tap> taps, PointBlock block,
               std::vector<PointRun>& runs);

/// Whether a block's points are evenly spaced elements of the images, so that they form a matrix in place.
bool lies_in_place(const Correlation& c, const CorrelatedImages& images, std::span<const Tap> taps, PointBlock block);

/// [channels, points], where `lies_in_place` holds.
template <class T>
Matrix<T> matrix_in_place(const CorrelatedImages& images, T* data, int64_t channel, PointBlock block) {
  const int64_t positions = volume_of(images.size);
  return {data + block.first / positions * images.image_stride + block.first % positions * images.position_stride +
              channel * images.channel_stride,
          images.channel_stride, images.position_stride};
}

}  // namespace pullback::kernels

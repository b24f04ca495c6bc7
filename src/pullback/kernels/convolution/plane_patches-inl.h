// Copies the patches of images whose channels are planes.
#if defined(PULLBACK_KERNELS_CONVOLUTION_PLANE_PATCHES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_PLANE_PATCHES_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_PLANE_PATCHES_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_PLANE_PATCHES_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "pullback/kernels/convolution/point_blocks.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// A store of part of a vector, or across cache lines, costs as much as many loads. So each vector of the patches is
/// put together in a register, from whole vectors of the image that are masked to the lanes which they serve.
class PlanePatches {
 public:
  PlanePatches(const Correlation& c, const CorrelatedImages& images, const float* data)
      : c_(c), images_(images), data_(data) {}

  /// Works out the pieces of each vector, which serve every channel.
  HWY_NOINLINE void locate(std::span<const Tap> taps, PointBlock block) {
    taps_ = std::ssize(taps);
    vectors_ = count_steps(block.count, kLanes);
    const auto most = static_cast<size_t>(taps_ * (vectors_ + count_steps(block.count, c_.points[2]) + 1));
    if (pieces_.size() < most) pieces_.resize(most);
    Piece* next = pieces_.data();

    PointCursor cursor(images_, c_.points, block.first);
    const uint64_t start = cursor.origin();
    for (int64_t left = block.count; left > 0; left -= kLanes) {
      std::array<Segment, kLanes> segments;
      size_t count = 0;
      for (int64_t lane = 0; lane < std::min(left, kLanes); lane += segments[count++].lanes) {
        const int64_t lanes = std::min(cursor.left_in_line(), std::min(left, kLanes) - lane);
        segments[count] = {cursor.at(), lane, lanes, cursor.origin() - static_cast<uint64_t>(lane) * images_.step[2]};
        cursor.advance(lanes);
      }
      for (const Tap& tap : taps) next = add_pieces(tap, {segments.data(), count}, next);
    }
    ahead_ = static_cast<int64_t>(cursor.origin() - start);
  }

  /// The vector of term `t` and point `p` goes to `to + t * row_stride + p / panel * panel_stride + p % panel`, where
  /// `panel` is `PanelVectors` vectors. It also fetches what the next block will read.
  template <int64_t PanelVectors>
  void copy(int64_t channel, int64_t channels, float* to, int64_t row_stride, int64_t panel_stride) const {
    const auto copy_groups = [&]<int Channels>() {
      for (; channels >= Channels; channels -= Channels, channel += Channels, to += Channels * taps_ * row_stride) {
        if (images_.step[2] == 2) {
          copy_channels<Channels, 2, PanelVectors>(channel, to, row_stride, panel_stride);
        } else {
          copy_channels<Channels, 1, PanelVectors>(channel, to, row_stride, panel_stride);
        }
      }
    };
    copy_groups.template operator()<8>();
    copy_groups.template operator()<3>();
    copy_groups.template operator()<1>();
  }

 private:
  static constexpr int64_t kLanes = simd::kLanes<float>;

  /// The lanes of a vector whose points lie in one line.
  struct Segment {
    Triple at;
    int64_t lane;
    int64_t lanes;
    uint64_t origin;  ///< What it would be for lane 0, if the line reached that far.
  };

  /// The pieces are listed by vector of points and then by tap, with at least one for each.
  struct Piece {
    int64_t element;  ///< Lane `i` takes `element + i * step` of channel 0.
    uint32_t lanes;   ///< A bit for each lane that it serves.
    uint32_t is_last;
  };

  HWY_INLINE static Piece* add_pieces(const Tap& tap, std::span<const Segment> segments, Piece* piece) {
    *piece = {0, 0, 0};
    for (const Segment& segment : segments) {
      const auto [begin, end] = points_inside(tap, segment.at, segment.lanes);
      if (begin >= end) continue;
      const auto element = static_cast<int64_t>(segment.origin + tap.distance);
      if (piece->lanes != 0 && piece->element != element) *++piece = {0, 0, 0};
      piece->element = element;
      piece->lanes |= ((1U << end) - (1U << begin)) << segment.lane;
    }
    piece->is_last = 1;
    return piece + 1;
  }

  /// Any step but `Step` is copied lane by lane.
  template <int Channels, int Step, int64_t PanelVectors>
  HWY_NOINLINE HWY_FLATTEN void copy_channels(int64_t channel, float* to, int64_t row_stride,
                                              int64_t panel_stride) const {
    const simd::Tag<float> d;
    const int64_t plane = images_.channel_stride, step = images_.step[2], taps = taps_, ahead = ahead_;
    const float* const first = data_ + channel * plane;
    // Between these elements, whole vectors of all the channels lie inside the images.
    const int64_t lowest = -channel * plane;
    const int64_t highest =
        step != Step ? lowest - 1 : c_.batch * images_.image_stride - (channel + Channels - 1) * plane - Step * kLanes;

    const Piece* piece = pieces_.data();
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      float* out = to + vector / PanelVectors * panel_stride + vector % PanelVectors * kLanes;
      for (int64_t tap = 0; tap < taps; ++tap, out += row_stride) {
        simd::Vector<float> values[Channels];
#pragma GCC unroll 8
        for (auto& value : values) value = hn::Zero(d);
        const Piece* const first_piece = piece;
        bool is_complete = true;
        do {
          if (piece->element < lowest || piece->element > highest) [[unlikely]] {
            is_complete = false;
            continue;
          }
          const auto serves = hn::LoadMaskBits(d, reinterpret_cast<const uint8_t*>(&piece->lanes));
          const float* from = first + piece->element;
#pragma GCC unroll 8
          for (int i = 0; i < Channels; ++i, from += plane)
            values[i] = hn::IfThenElse(serves, load_every<Step>(from, ahead), values[i]);
        } while ((piece++)->is_last == 0);
#pragma GCC unroll 8
        for (int i = 0; i < Channels; ++i) hn::Store(values[i], d, out + i * taps * row_stride);
        if (!is_complete) copy_lanes({first_piece, piece}, first, Channels, out, taps * row_stride);
      }
    }
  }

  template <int Step>
  HWY_INLINE static simd::Vector<float> load_every(const float* from, int64_t ahead) {
    const simd::Tag<float> d;
    fetch(from, ahead);
#if HWY_TARGET != HWY_SCALAR
    if constexpr (Step == 2) {
      fetch(from + kLanes, ahead);
      return hn::ConcatEven(d, hn::LoadU(d, from + kLanes), hn::LoadU(d, from));
    }
#endif
    return hn::LoadU(d, from);
  }

  /// The address may lie anywhere.
  HWY_INLINE static void fetch(const float* from, int64_t ahead) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(from) + static_cast<uintptr_t>(ahead) * sizeof(float);
    __builtin_prefetch(std::bit_cast<const void*>(address), /*write=*/0, /*locality=*/2);
  }

  /// Copies the lanes of one vector one by one.
  HWY_INLINE void copy_lanes(std::span<const Piece> pieces, const float* first, int channels, float* to,
                             int64_t to_stride) const {
    const int64_t plane = images_.channel_stride, step = images_.step[2];
    for (const Piece& piece : pieces) {
      for (uint32_t lanes = piece.lanes; lanes != 0; lanes &= lanes - 1) {
        const int lane = std::countr_zero(lanes);
        const float* const from = first + static_cast<int64_t>(piece.element + static_cast<uint64_t>(lane) * step);
#pragma GCC unroll 8
        for (int i = 0; i < channels; ++i) to[i * to_stride + lane] = from[i * plane];
      }
    }
  }

  const Correlation& c_;
  const CorrelatedImages& images_;
  const float* data_;
  int64_t taps_ = 0;
  int64_t vectors_ = 0;
  int64_t ahead_ = 0;  ///< From the block's first element to that of the next block.
  std::vector<Piece> pieces_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Some rows of an image, copied so that each pixel is a vector with a lane for each of several groups.
#if defined(PULLBACK_KERNELS_CONVOLUTION_LANE_BOX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_LANE_BOX_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_LANE_BOX_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_LANE_BOX_INL_H_
#endif

#include <algorithm>
#include <vector>

#include "pullback/kernels/convolution/correlation.h"
#include "pullback/kernels/gemm/lookahead.h"
#include "pullback/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

inline constexpr int64_t kGroupLanes = simd::kLanes<float>;

/// Where a box lies: its image, its first group, and the position of its first plane and row, which may be negative.
struct BoxPlace {
  int64_t image;
  int64_t group;
  int64_t groups;  ///< How many lanes are in use.
  int64_t plane;
  int64_t row;
};

/// The layout [channels of a group, planes, rows, columns, lanes] of a box that spans whole rows of the image.
class LaneBox {
 public:
  /// The image's first column is column `left` of the box.
  LaneBox(const CorrelatedImages& images, const Triple& extent, int64_t left)
      : images_(images), extent_(extent), left_(left) {
    places_.reserve(extent[1] * images.size[2]);
    for (int64_t y = 0; y < extent[1]; ++y) {
      for (int64_t x = 0; x < images.size[2]; ++x) places_.push_back(offset(0, {0, y, left + x}));
    }
  }

  int64_t size() const { return images_.channels * volume_of(extent_) * kGroupLanes; }

  int32_t offset(int64_t channel, const Triple& at) const {
    return static_cast<int32_t>(
        (((channel * extent_[0] + at[0]) * extent_[1] + at[1]) * extent_[2] + at[2]) * kGroupLanes);
  }

  /// Fills the box, with zeros outside the image and in unused lanes.
  HWY_NOINLINE HWY_FLATTEN void load(const float* data, const BoxPlace& place, float* box) const {
    const int64_t line = extent_[2] * kGroupLanes, width = images_.size[2] * kGroupLanes;
    float* cleared = box;
    const auto clear_until = [&](const float* end) HWY_ATTR {
      for (; cleared < end; cleared += kGroupLanes) hn::Store(simd::broadcast(0.0F), simd::Tag<float>(), cleared);
    };
    for_each_plane(place, [&](int64_t element, int64_t start, int64_t rows) HWY_ATTR {
      for (int64_t y = 0; y < rows && (y == 0 || line > width); ++y) {
        clear_until(box + start + y * line + left_ * kGroupLanes);
        cleared += line > width ? width : rows * width;
      }
      load_pixels(data + element, place.groups, rows * images_.size[2], box + start);
    });
    clear_until(box + size());
  }

  /// Writes the part of the box that lies inside the image.
  HWY_NOINLINE HWY_FLATTEN void store(const float* box, const BoxPlace& place, float* data) const {
    for_each_plane(place, [&](int64_t element, int64_t start, int64_t rows) HWY_ATTR {
      store_pixels(box + start, place.groups, rows * images_.size[2], data + element);
    });
  }

  /// Fetches the part of the images that the box covers, in `steps` steps. Of a volume, that is the last plane.
  Lookahead lookahead(const float* data, const BoxPlace& place, int64_t steps) const {
    const auto& [depth, height, width] = images_.size;
    const int64_t top = std::max<int64_t>(place.row, 0), rows = std::min(place.row + extent_[1], height) - top;
    const int64_t plane = std::min(place.plane + extent_[0], depth) - 1;
    if (rows <= 0 || plane < 0) return {};
    const float* const first =
        data + place.image * images_.image_stride + place.group * lane_stride() +
        (plane * height + top) * width * images_.position_stride;
    // The start of a pixel's channels shares its cache line with the groups before these.
    const int64_t skipped = images_.channels_last ? std::min(place.groups * images_.channels, kGroupLanes) - 1 : 0;
    return {Matrix<const float>{first + skipped, images_.channel_stride, images_.position_stride},
            place.groups * images_.channels, rows * width, steps};
  }

 private:
  int64_t lane_stride() const { return images_.channels * images_.channel_stride; }

  /// Calls `visit(offset in the images, offset in the box, rows)` for the rows of each plane that are in both.
  template <class Visit>
  HWY_INLINE void for_each_plane(const BoxPlace& place, const Visit& visit) const {
    const auto& [depth, height, width] = images_.size;
    const int64_t top = std::max<int64_t>(place.row, 0), rows = std::min(place.row + extent_[1], height) - top;
    for (int64_t channel = 0; channel < images_.channels && rows > 0; ++channel) {
      const int64_t first =
          place.image * images_.image_stride + place.group * lane_stride() + channel * images_.channel_stride;
      for (int64_t z = std::max<int64_t>(place.plane, 0); z < std::min(place.plane + extent_[0], depth); ++z) {
        visit(first + (z * height + top) * width * images_.position_stride,
              offset(channel, {z - place.plane, top - place.row, 0}), rows);
      }
    }
  }

  HWY_INLINE void load_pixels(const float* from, int64_t lanes, int64_t count, float* to) const {
    const simd::Tag<float> d;
    const int64_t across = lane_stride(), along = images_.position_stride;
    const int32_t* const places = places_.data();
    if (across == 1) {
      for (int64_t i = 0; i < count; ++i, from += along)
        hn::Store(lanes == kGroupLanes ? hn::LoadU(d, from) : simd::load_first(d, from, lanes), d, to + places[i]);
    } else if (along == 1) {
      simd::rows_to_lanes(from, across, lanes, count, [=](int64_t i) { return to + places[i]; });
    } else {
      for (int64_t i = 0; i < count; ++i, from += along) {
        hn::Store(hn::Zero(d), d, to + places[i]);
        for (int64_t j = 0; j < lanes; ++j) to[places[i] + j] = from[j * across];
      }
    }
  }

  HWY_INLINE void store_pixels(const float* from, int64_t lanes, int64_t count, float* to) const {
    const simd::Tag<float> d;
    const int64_t across = lane_stride(), along = images_.position_stride;
    const int32_t* const places = places_.data();
    if (across == 1) {
      for (int64_t i = 0; i < count; ++i, to += along) {
        const auto pixel = hn::Load(d, from + places[i]);
        lanes == kGroupLanes ? hn::StoreU(pixel, d, to) : simd::store_first(pixel, d, to, lanes);
      }
    } else if (along == 1) {
      simd::lanes_to_rows([=](int64_t i) { return from + places[i]; }, lanes, count, to, across);
    } else {
      for (int64_t i = 0; i < count; ++i, to += along) {
        for (int64_t j = 0; j < lanes; ++j) to[j * across] = from[places[i] + j];
      }
    }
  }

  const CorrelatedImages& images_;
  Triple extent_;
  int64_t left_;
  std::vector<int32_t> places_;  ///< The offset in a plane of the box of each pixel, counted along the image's rows.
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

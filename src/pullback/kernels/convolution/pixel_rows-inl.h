// Some rows of a batch of images, with each pixel's channels side by side whatever the images' own layout.
#if defined(PULLBACK_KERNELS_CONVOLUTION_PIXEL_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_PIXEL_ROWS_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_PIXEL_ROWS_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_PIXEL_ROWS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <vector>

#include "pullback/base/scratch.h"
#include "pullback/kernels/convolution/convolution.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// `count` is a whole number of vectors.
HWY_INLINE bool all_finite(const float* values, int64_t count) {
  const hn::ScalableTag<float> d;
  auto seen = hn::Zero(d);
  // x - x has no bit set, unless it is NaN.
  for (int64_t i = 0; i < count; i += kVectorSize<float>) {
    const auto value = hn::LoadU(d, values + i);
    seen = hn::Or(seen, hn::Sub(value, value));
  }
  return hn::AllFalse(d, hn::IsNaN(seen));
}

/// Dense images, one after another. Rows are numbered through the whole batch.
template <class T>
struct Images {
  T* data;
  int64_t channels;
  int64_t height;
  int64_t width;
  bool channels_last;

  int64_t padded_channels() const { return pad_to(channels, kVectorSize<float>); }

  /// [pixels, channels], from the start of a row to the end of its image.
  Matrix<T> pixels_from(int64_t row) const {
    if (channels_last) return {data + row * width * channels, channels, 1};
    return {data + (row / height * channels * height + row % height) * width, 1, height * width};
  }
};

/// The rows [first, end) of `Images`, with `padded_channels()` values for each pixel. They are the images' own memory
/// if that has the layout, and otherwise a copy. `T` is const if they are only read.
template <class T>
class PixelRows {
 public:
  PixelRows(const Images<T>& images, int64_t first, int64_t end)
      : images_(images),
        first_(first),
        end_(end),
        channels_(images.padded_channels()),
        is_copy_(!images.channels_last || images.channels != channels_),
        space_((is_copy_ ? (end - first) * images.width + 1 : 1) * channels_),
        pixels_(is_copy_ ? space_.data() + channels_ : images.pixels_from(first).data) {
    std::fill_n(space_.data(), channels_, 0.0F);
    if constexpr (std::is_const_v<T>) {
      for_each_copied_image([&](Matrix<T> own, float* copy, int64_t count) {
        if (images_.channels_last) return copy_padded(own, count, images_.channels, copy, channels_);
        simd::planes_to_pixels(own.data, own.column_stride, images_.channels, count, copy, channels_);
      });
    }
  }

  int64_t channels() const { return channels_; }

  /// The pixels of a square with this top left corner. Those outside the image read as zeros, and writes to them are
  /// lost.
  template <int Side>
  HWY_INLINE std::array<T*, Side * Side> square(int64_t image, int64_t top, int64_t left) const {
    const int64_t height = images_.height, width = images_.width;
    std::array<T*, Side * Side> found;
#pragma GCC unroll 4
    for (int i = 0; i < Side; ++i) {
      const int64_t y = top + i, row = (image * height + y - first_) * width;
#pragma GCC unroll 4
      for (int j = 0; j < Side; ++j) {
        const int64_t x = left + j;
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        found[i * Side + j] = inside ? pixels_ + (row + x) * channels_ : space_.data();
      }
    }
    return found;
  }

  bool is_finite() const { return all_finite(pixels_, (end_ - first_) * images_.width * channels_); }

  /// Adds one value for each channel to every pixel.
  void add(const float* shifts) const {
    for (int64_t i = 0; i < (end_ - first_) * images_.width; ++i)
      add_row(shifts, images_.channels, pixels_ + i * channels_);
  }

  /// The rows as a block of each image that they touch.
  std::vector<OutputBlock> blocks() const {
    std::vector<OutputBlock> found;
    for_each_image([&](int64_t row, int64_t rows) {
      found.push_back(
          {row / images_.height, 0, images_.channels, row % images_.height * images_.width, rows * images_.width});
    });
    return found;
  }

  /// Brings the images up to date with what was written.
  void write_back() const {
    for_each_copied_image([&](Matrix<T> own, const float* copy, int64_t count) {
      if (images_.channels_last) {
        copy_matrix<float>({copy, channels_, 1}, count, images_.channels, own.data, own.row_stride);
      } else {
        simd::pixels_to_planes(copy, channels_, images_.channels, count, own.data, own.column_stride);
      }
    });
  }

 private:
  /// Calls `visit(first row, rows)` for the part of each image.
  template <class Visit>
  void for_each_image(const Visit& visit) const {
    for (int64_t row = first_; row < end_;) {
      const int64_t rows = std::min(end_ - row, images_.height - row % images_.height);
      visit(row, rows);
      row += rows;
    }
  }

  /// Calls `visit(the image's own pixels, their copy, their number)` for the part of each image.
  template <class Visit>
  void for_each_copied_image(const Visit& visit) const {
    if (!is_copy_) return;
    for_each_image([&](int64_t row, int64_t rows) {
      visit(images_.pixels_from(row), space_.data() + ((row - first_) * images_.width + 1) * channels_,
            rows * images_.width);
    });
  }

  Images<T> images_;
  int64_t first_;
  int64_t end_;
  int64_t channels_;
  bool is_copy_;
  Scratch<float> space_;  ///< One pixel that stands for all those outside the image, followed by the copy.
  T* pixels_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// A task copies the source of a tile of points, with its padding, into a box that stays in cache. The element that a
// point meets in a term then lies at the sum of an offset for each. Vectors run along the result's channels.
#include "pullback/kernels/convolution/box_product.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/convolution/box_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/convolution/correlation.h"
#include "pullback/kernels/convolution/gathered_product-inl.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::box_product {
namespace {

constexpr int64_t kLanes = kVectorSize<float>;
constexpr int64_t kLeastTilePoints = 48;
constexpr int64_t kUsualTilePoints = 448;
constexpr double kMostBoxSize = 128 << 10;

/// Some whole rows of one plane of points.
struct Tile {
  int64_t image;
  int64_t plane;
  int64_t row;
  int64_t position;  ///< Of its first point, in the result's image.
  int64_t points;
};

/// The source that a tile of `rows` rows reads, in the memory format of the images.
class Box {
 public:
  Box(const Correlation& c, int64_t rows) : images_(c.source) {
    const std::vector<Tap>& taps = c.phases[0].reads;
    const Triple points = {1, rows, c.points[2]};
    for (size_t i = 0; i < low_.size(); ++i) {
      const auto [low, high] = std::minmax(taps.front().offset[i], taps.back().offset[i]);
      low_[i] = low;
      extent_[i] = (points[i] - 1) * images_.step[i] + high - low + 1;
    }
  }

  /// A vast dilation can make this exceed any integer.
  double size() const { return static_cast<double>(images_.channels) * extent_[0] * extent_[1] * extent_[2]; }

  int32_t offset_of_point(int64_t y, int64_t x) const {
    return offset(0, {0, y * images_.step[1], x * images_.step[2]});
  }
  int32_t offset_of_term(int64_t channel, const Tap& tap) const {
    return offset(channel, {tap.offset[0] - low_[0], tap.offset[1] - low_[1], tap.offset[2] - low_[2]});
  }

  /// The box must start as zeros, because the padding at the sides is never written.
  HWY_NOINLINE HWY_FLATTEN void load(const float* data, const Tile& tile, float* box) const {
    const auto [depth, height, width] = images_.size;
    const int64_t pixel = images_.position_stride, left = std::max<int64_t>(low_[2], 0);
    const int64_t count = (std::max(std::min(low_[2] + extent_[2], width), left) - left) * pixel;
    for (int64_t channel = 0; channel < images_.channels && count > 0; channel += pixel) {
      const float* const image = data + tile.image * images_.image_stride + channel * images_.channel_stride;
      for (int64_t i = 0, z = tile.plane * images_.step[0] + low_[0]; i < extent_[0]; ++i, ++z) {
        float* to = box + offset(channel, {i, 0, left - low_[2]});
        for (int64_t y = top_of(tile); y < top_of(tile) + extent_[1]; ++y, to += extent_[2] * pixel) {
          if (z >= 0 && z < depth && y >= 0 && y < height) {
            const float* const from = image + ((z * height + y) * width + left) * pixel;
            simd::for_each<float>(count, [=](auto at) HWY_ATTR { at.store(at.load(from), to); });
          } else {
            simd::for_each<float>(count, [=](auto at) HWY_ATTR { at.store(simd::broadcast(0.0F), to); });
          }
        }
      }
    }
  }

  /// Fetches what `load` will read. Of a volume, that is the last plane.
  Lookahead lookahead(const float* data, const Tile& tile, int64_t steps) const {
    const auto [depth, height, width] = images_.size;
    const int64_t top = std::max<int64_t>(top_of(tile), 0), rows = std::min(top_of(tile) + extent_[1], height) - top;
    const int64_t plane = std::min(tile.plane * images_.step[0] + low_[0] + extent_[0], depth) - 1;
    if (rows <= 0 || plane < 0) return {};
    return fetch_positions(images_, data, tile.image, (plane * height + top) * width, rows * width, steps);
  }

  static Lookahead fetch_positions(const CorrelatedImages& images, const float* data, int64_t image, int64_t first,
                                   int64_t count, int64_t steps) {
    const int64_t pixel = images.position_stride;
    return {Matrix<const float>{data + image * images.image_stride + first * pixel, images.channel_stride, 1},
            images.channels / pixel, count * pixel, steps};
  }

 private:
  int64_t top_of(const Tile& tile) const { return tile.row * images_.step[1] + low_[1]; }

  int32_t offset(int64_t channel, const Triple& at) const {
    const int64_t position = (at[0] * extent_[1] + at[1]) * extent_[2] + at[2];
    return static_cast<int32_t>(
        images_.channels_last ? position * images_.channels + channel : channel * volume_of(extent_) + position);
  }

  const CorrelatedImages& images_;
  Triple low_ = {};
  Triple extent_ = {};
};

/// The terms are ordered as in a filter. Filters and their gradient are held as panels of [terms, results].
class Tiles {
 public:
  Tiles(const Correlation& c, int64_t rows) : c_(c), rows_(rows) {
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < c.points[2]; ++x) points_.push_back(box_.offset_of_point(y, x));
    }
    for (int64_t tap = 0; tap < c.most_taps; ++tap) {
      for (int64_t channel = 0; channel < c.source.channels; ++channel)
        terms_[term_of(channel, tap)] = box_.offset_of_term(channel, c.phases[0].reads[tap]);
    }
  }

  /// Whether each thread gets a tile, and the threads' sums of the weight's gradient are in proportion to the images.
  bool suits_threads(ConvolutionTarget target) const {
    return tiles_ >= threads_ &&
           (target != ConvolutionTarget::weight || parts_ == 1 ||
            parts_ * filters_size_ <= c_.batch * (c_.source.image_stride + c_.result.image_stride));
  }

  void correlate(const ConvolutionOperands<float>& operands) const {
    const Scratch<float> filters(filters_size_);
    pack_filters(operands.second, filters.data());
    std::vector<float> bias(padded_);
    if (operands.bias != nullptr) std::copy_n(operands.bias, results_, bias.data());

    parallel_for(tiles_, convolution_grain(tiles_, threads_), [&](int64_t begin, int64_t end) {
      const Scratch<float> box(box_size_), sums(std::ssize(points_) * width_);
      std::fill_n(box.data(), box_size_, 0.0F);
      for (int64_t index = begin; index < end; ++index) {
        const Tile tile = tile_at(index);
        box_.load(operands.first, tile, box.data());
        const int64_t steps = count_gathered_advances(tile.points, std::ssize(terms_), padded_);
        Lookaheads next = {index + 1 < end ? box_.lookahead(operands.first, tile_at(index + 1), steps) : Lookahead(),
                           fetch_results(operands.result, tile, steps)};
        for (int64_t first = 0; first < results_; first += width_) {
          const int64_t count = std::min(width_, results_ - first);
          const Matrix<float> result = results_of(operands.result, tile, first);
          const bool in_place = c_.result.channels_last && count % kLanes == 0;
          multiply_gathered(
              {.a = box.data(),
               .rows = std::span(points_).first(tile.points),
               .terms = terms_,
               .columns = pad_to(count, kLanes),
               .b = {filters.data() + first * std::ssize(terms_), width_, 1},
               .start = {bias.data() + first, 0, 1},
               .out = in_place ? result : Matrix<float>{sums.data(), width_, 1}},
              next);
          if (!c_.result.channels_last) {
            simd::pixels_to_planes(sums.data(), width_, count, tile.points, result.data, result.column_stride);
          } else if (!in_place) {
            copy_matrix<float>({sums.data(), width_, 1}, tile.points, count, result.data, result.row_stride);
          }
        }
        if (operands.epilogue != nullptr) (*operands.epilogue)({tile.image, 0, results_, tile.position, tile.points});
      }
    });
  }

  /// The tiles are cut into parts, each of which has sums of its own.
  void differentiate_weight(const ConvolutionOperands<float>& operands) const {
    const int64_t terms = std::ssize(terms_);
    const Scratch<float> sums(parts_ * filters_size_);
    parallel_for(parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) sum_part(part, operands, sums.data() + part * filters_size_);
    });
    parallel_for(filters_size_ / width_, grain_for(parts_ * width_), [&](int64_t begin, int64_t end) {
      float* const total = sums.data() + begin * width_;
      for (int64_t part = 1; part < parts_; ++part)
        add_row(total + part * filters_size_, (end - begin) * width_, total);
    });
    for (int64_t first = 0; first < results_; first += width_) {
      simd::pixels_to_planes(sums.data() + first * terms, width_, std::min(width_, results_ - first), terms,
                             operands.result + first * terms, terms);
    }
  }

 private:
  int64_t term_of(int64_t channel, int64_t tap) const {
    return c_.source.channels_last ? tap * c_.source.channels + channel : channel * c_.most_taps + tap;
  }

  Tile tile_at(int64_t index) const {
    const int64_t plane = index / bands_ % c_.points[0], row = index % bands_ * rows_;
    return {index / bands_ / c_.points[0], plane, row, (plane * c_.points[1] + row) * c_.points[2],
            std::min(rows_, c_.points[1] - row) * c_.points[2]};
  }

  /// [points, channels from `channel` on].
  template <class T>
  Matrix<T> results_of(T* data, const Tile& tile, int64_t channel) const {
    const CorrelatedImages& images = c_.result;
    return corner<T>({data + tile.image * images.image_stride, images.position_stride, images.channel_stride},
                     tile.position, channel);
  }

  Lookahead fetch_results(const float* data, const Tile& tile, int64_t steps) const {
    return Box::fetch_positions(c_.result, data, tile.image, tile.position, tile.points, steps);
  }

  void pack_filters(const float* weight, float* panels) const {
    const int64_t taps = c_.most_taps, sources = c_.source.channels;
    parallel_for(count_steps(results_, width_) * taps, grain_for(sources * width_), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i / taps * width_, tap = i % taps;
        const Matrix<const float> from = {
            weight + c_.phases[0].reads[tap].weight, c_.source.weight_stride, c_.result.weight_stride};
        copy_padded(corner(from, 0, first), sources, std::min(width_, results_ - first),
                    panels + first * std::ssize(terms_) + term_of(0, tap) * width_, term_of(1, 0) * width_);
      }
    });
  }

  void sum_part(int64_t part, const ConvolutionOperands<float>& operands, float* sums) const {
    const Scratch<float> box(box_size_), copy(std::ssize(points_) * width_);
    std::fill_n(box.data(), box_size_, 0.0F);
    std::fill_n(sums, filters_size_, 0.0F);
    for (int64_t index = part * tiles_ / parts_, end = (part + 1) * tiles_ / parts_; index < end; ++index) {
      const Tile tile = tile_at(index);
      box_.load(operands.second, tile, box.data());
      Lookaheads next;
      if (index + 1 < end) {
        const int64_t steps = count_gathered_advances(std::ssize(terms_), tile.points, padded_);
        next = {box_.lookahead(operands.second, tile_at(index + 1), steps),
                fetch_results(operands.first, tile_at(index + 1), steps)};
      }
      for (int64_t first = 0; first < results_; first += width_) {
        const int64_t count = std::min(width_, results_ - first);
        const Matrix<const float> gradient = results_of(operands.first, tile, first);
        const bool in_place = c_.result.channels_last && results_ == width_;
        if (!c_.result.channels_last) {
          simd::planes_to_pixels(gradient.data, gradient.column_stride, count, tile.points, copy.data(), width_);
        } else if (!in_place) {
          copy_padded(gradient, tile.points, count, copy.data(), width_);
        }
        float* const own = sums + first * std::ssize(terms_);
        multiply_gathered(
            {.a = box.data(),
             .rows = terms_,
             .terms = std::span(points_).first(tile.points),
             .columns = pad_to(count, kLanes),
             .b = {in_place ? gradient.data : copy.data(), width_, 1},
             .start = {own, width_, 1},
             .out = {own, width_, 1}},
            next);
      }
    }
  }

  const Correlation& c_;
  int64_t rows_;
  Box box_{c_, rows_};
  int64_t box_size_ = static_cast<int64_t>(box_.size());
  std::vector<int32_t> points_;
  std::vector<int32_t> terms_ = std::vector<int32_t>(c_.source.channels * c_.most_taps);
  int64_t results_ = c_.result.channels;
  int64_t padded_ = pad_to(results_, kLanes);
  int64_t width_ = even_block(padded_, kPanelWidth<float>, kLanes);  ///< Of a panel.
  int64_t filters_size_ = pad_to(results_, width_) * std::ssize(terms_);
  int64_t bands_ = count_steps(c_.points[1], rows_);
  int64_t tiles_ = c_.batch * c_.points[0] * bands_;
  int64_t threads_ = threads_for_convolution(c_);
  int64_t parts_ = threads_ > 1 ? std::min(tiles_, threads_* kConvolutionTasksPerThread) : 1;
};

int64_t rows_in_tile(const Correlation& c) {
  const int64_t shared = c.batch * volume_of(c.points) / (threads_for_convolution(c) * kConvolutionTasksPerThread);
  return even_block(c.points[1], count_steps(std::clamp(shared, kLeastTilePoints, kUsualTilePoints), c.points[2]), 1);
}

bool convolve(const Correlation& c, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  if (c.phases.size() > 1 || std::ssize(c.phases[0].reads) < 2 || c.points[1] * c.points[2] < kLeastTilePoints)
    return false;
  if (4 * c.result.channels < 3 * pad_to(c.result.channels, kLanes)) return false;
  // Copying a few terms of patches with short steps costs less than turning many results into planes.
  const int64_t terms = c.most_taps * c.source.channels;
  if (target != ConvolutionTarget::weight && !c.result.channels_last && terms < c.result.channels &&
      c.source.step[2] <= 2)
    return false;
  const int64_t rows = rows_in_tile(c), patches = rows * c.points[2] * terms;
  if (Box(c, rows).size() > std::min(kMostBoxSize, static_cast<double>(patches))) return false;
  const Tiles tiles(c, rows);
  if (!tiles.suits_threads(target)) return false;
  if (target == ConvolutionTarget::weight) {
    tiles.differentiate_weight(operands);
  } else {
    tiles.correlate(operands);
  }
  return true;
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE::box_product
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

bool box_convolve(const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  // Each tile reads all the filters, so they must stay in the second-level cache.
  constexpr int64_t kMostWeights = 128 << 10;
  if (p.groups != 1 || p.rank < 2 ||
      p.outputs * p.inputs * p.axes[0].taps * p.axes[1].taps * p.axes[2].taps > kMostWeights)
    return false;
  return PULLBACK_DISPATCH(box_product::convolve)(Correlation(p, target), target, operands);
}

}  // namespace pullback::kernels
#endif

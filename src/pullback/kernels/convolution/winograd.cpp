// The output is cut into tiles of 2×2 pixels. Once the 4×4 inputs of each tile and the filters are transformed, each of
// the 16 points of the square is a matrix product of its own: [tiles, input channels] by [input, output channels].
#include <atomic>
#include <mutex>
#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/convolution/winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pullback/base/scratch.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/convolution/patch_product.h"
#include "pullback/kernels/convolution/pixel_rows-inl.h"
#include "pullback/kernels/convolution/winograd.h"
#include "pullback/kernels/convolution/winograd_transforms-inl.h"
#include "pullback/kernels/gemm/tasks.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::winograd {
namespace {

constexpr int64_t kPoints = 16;
constexpr int64_t kTaps = 9;
constexpr int64_t kLeastMaskedTaps = 8;
/// A band's rows of both images stay in the second-level cache while its tiles are computed.
constexpr int64_t kBandBytes = 128 << 10;
/// The tiles that are transformed together. Each pass over the filters, or over their gradient, serves this many.
constexpr int64_t kMostChunkTiles = 48;
constexpr int64_t kMostGradientChunkTiles = 64;
/// Rounding error grows with the length of a running sum, so channels are summed in groups of this many.
constexpr int64_t kMostSummedChannels = 128;

/// A tile's image, and the position of its first output.
struct Tile {
  int64_t image;
  int64_t top;
  int64_t left;
};

/// The tiles of a batch of outputs, numbered row by row through the whole batch, and grouped into bands of rows.
class Tiling {
 public:
  template <class T>
  Tiling(int64_t batch, const Images<T>& output, int64_t other_channels, int threads)
      : down_(count_steps(output.height, 2)), across_(count_steps(output.width, 2)), rows_(batch * down_) {
    const int64_t row_bytes = 4 * across_ * (output.channels + other_channels) * int64_t{sizeof(float)};
    const int64_t wanted = std::max(kBandBytes / row_bytes, count_steps(kMostChunkTiles, across_));
    bands_ = std::min(pad_to(count_steps(rows_, wanted), threads), rows_);
  }

  int64_t bands() const { return bands_; }

  /// The pixel rows that a band touches in `images`, where each tile has `side` rows and starts `padding` higher.
  template <class T>
  PixelRows<T> rows_of(int64_t band, const Images<T>& images, int64_t side, int64_t padding) const {
    const auto pixel_row = [&](int64_t row, int64_t offset) {
      return row / down_ * images.height + std::clamp<int64_t>(row % down_ * 2 - padding + offset, 0, images.height);
    };
    return {images, pixel_row(first_row(band), 0), pixel_row(first_row(band + 1) - 1, side)};
  }

  /// Calls `visit(tiles)` with at most `Most` of a band's tiles at a time.
  template <int64_t Most, class Visit>
  void for_each_chunk(int64_t band, const Visit& visit) const {
    const int64_t row = first_row(band), count = (first_row(band + 1) - row) * across_;
    const int64_t size = even_block(count, Most, 1);
    std::array<Tile, Most> tiles;
    Tile next = {row / down_, row % down_ * 2, 0};
    for (int64_t done = 0; done < count; done += size) {
      const std::span<Tile> chunk(tiles.data(), std::min(size, count - done));
      for (Tile& tile : chunk) {
        tile = next;
        next.left += 2;
        if (next.left == 2 * across_) next = {next.image, next.top + 2, 0};
        if (next.top == 2 * down_) next = {next.image + 1, 0, 0};
      }
      visit(chunk);
    }
  }

 private:
  int64_t first_row(int64_t band) const { return band * rows_ / bands_; }

  int64_t down_;
  int64_t across_;
  int64_t rows_;
  int64_t bands_;
};

/// [tiles, points, channels]. One more cache line for each tile spreads a point's rows over the sets of a cache.
class TransformedTiles {
 public:
  TransformedTiles(int64_t tiles, int64_t channels)
      : channels_(channels), stride_(kPoints * channels + kCacheLineSize<float>), space_(tiles * stride_) {}

  int64_t stride() const { return stride_; }
  float* point(int64_t index) const { return space_.data() + index * channels_; }
  EvenSquare<float> tile(size_t index) const { return {space_.data() + index * stride_, channels_}; }

  /// Transforms the square of each tile, which starts at `-padding` from its first output.
  template <class Map>
  void fill(const PixelRows<const float>& rows, std::span<const Tile> tiles, std::array<int64_t, 2> padding) const {
    for (size_t i = 0; i < tiles.size(); ++i) {
      const auto& [image, top, left] = tiles[i];
      transform_square<Map>(rows.square<Map::kFrom>(image, top - padding[0], left - padding[1]), tile(i), channels_);
    }
  }

 private:
  int64_t channels_;
  int64_t stride_;
  Scratch<float> space_;
};

/// The element for input channel i, output channel o and tap t is `data[i * input + o * output + t * tap]`.
template <class T>
struct Filters {
  T* data;
  int64_t input;
  int64_t output;
  int64_t tap;
};

/// Gives each point a matrix [inputs, outputs] in panels. Mirrored filters have their taps in reverse.
void transform_filters(Filters<const float> filters, bool mirrored, int64_t inputs, int64_t outputs, float* panels) {
  constexpr int64_t kWidth = kPanelWidth<float>;
  const int64_t padded = pad_to(outputs, kVectorSize<float>), point_size = inputs * pad_to(outputs, kWidth);
  parallel_for(inputs, grain_for(kPoints * outputs), [&](int64_t begin, int64_t end) {
    const Scratch<float> taps(kTaps * padded);
    for (int64_t i = begin; i < end; ++i) {
      copy_padded<float>(
          {filters.data + i * filters.input, filters.tap, filters.output}, kTaps, outputs, taps.data(), padded);
      const float* const first = taps.data() + (mirrored ? (kTaps - 1) * padded : 0);
      for (int64_t o = 0; o < padded; o += kWidth) {
        transform_square<FromTaps>(
            EvenSquare<const float>{first + o, mirrored ? -padded : padded},
            EvenSquare<float>{panels + o * inputs + i * kWidth, point_size}, std::min(kWidth, padded - o));
      }
    }
  });
}

/// Returns the blocks of the output that are not finite, which the epilogue does not get.
std::vector<OutputBlock> correlate(
    int64_t batch, const Images<float>& output, const Images<const float>& input, std::array<int64_t, 2> padding,
    Filters<const float> filters, bool mirrored, const float* bias, const ConvolutionEpilogue* epilogue) {
  constexpr int64_t kWidth = kPanelWidth<float>;
  const int64_t point_size = input.channels * pad_to(output.channels, kWidth), outputs = output.padded_channels();
  const Scratch<float> panels(kPoints * point_size);
  transform_filters(filters, mirrored, input.channels, output.channels, panels.data());

  const int threads = available_threads();
  const Tiling tiling(batch, output, input.channels, threads);
  std::vector<OutputBlock> failed;
  std::mutex failing;
  share_tasks(tiling.bands(), threads, [&](TaskClaims& bands) {
    const TransformedTiles factors(kMostChunkTiles, input.padded_channels()), products(kMostChunkTiles, outputs);
    while (const auto band = bands.next()) {
      const PixelRows<const float> from = tiling.rows_of(*band, input, 4, padding[0]);
      const PixelRows<float> to = tiling.rows_of(*band, output, 2, 0);
      tiling.for_each_chunk<kMostChunkTiles>(*band, [&](std::span<const Tile> tiles) {
        factors.fill<FromInputs>(from, tiles, padding);
        for (int64_t point = 0; point < kPoints; ++point) {
          const Product<float> product = {
              .m = std::ssize(tiles),
              .n = outputs,
              .k = input.channels,
              .a = {factors.point(point), factors.stride(), 1},
              .b = {panels.data() + point * point_size, kWidth, 1},
              .out = products.point(point),
              .out_row_stride = products.stride()};
          for (int64_t i = 0; i < input.channels; i += kMostSummedChannels)
            multiply_panels(product_layer(product, i, kMostSummedChannels), input.channels * kWidth);
        }
        for (size_t i = 0; i < tiles.size(); ++i) {
          const auto& [image, top, left] = tiles[i];
          transform_square<FromProducts>(products.tile(i), to.square<2>(image, top, left), outputs);
        }
      });
      if (!to.is_finite()) {
        const std::scoped_lock lock(failing);
        std::ranges::copy(to.blocks(), std::back_inserter(failed));
        continue;
      }
      if (bias != nullptr) to.add(bias);
      to.write_back();
      if (epilogue != nullptr) std::ranges::for_each(to.blocks(), *epilogue);
    }
  });
  return failed;
}

/// Takes some blocks of the output from a direct sum, and hands them to the epilogue.
void mend_blocks(const Convolution& p, const ConvolutionOperands<float>& operands,
                 std::span<const OutputBlock> blocks) {
  const int64_t positions = p.axes[1].output * p.axes[2].output;
  const Scratch<float> direct(p.batch * p.outputs * positions);
  patch_convolve(p, ConvolutionTarget::output, {direct.data(), operands.first, operands.second, operands.bias});
  for (const OutputBlock& block : blocks) {
    const int64_t pixel = p.channels_last ? p.outputs : 1;
    const int64_t start = block.image * p.outputs * positions + block.position * pixel;
    copy_matrix<float>({direct.data() + start, positions, 1}, p.outputs / pixel, block.positions * pixel,
                       operands.result + start, positions);
    (*operands.epilogue)(block);
  }
}

/// Sums `parts` arrays of [points, inputs, padded outputs], and transforms the sum back into taps. Returns whether
/// those are finite.
bool finish_filters(float* sums, int64_t parts, int64_t inputs, int64_t outputs, Filters<float> filters) {
  const int64_t padded = pad_to(outputs, kVectorSize<float>), point_size = inputs * padded;
  std::atomic<bool> finite = true;
  parallel_for(inputs, grain_for(kPoints * parts * outputs), [&](int64_t begin, int64_t end) {
    const Scratch<float> taps(kTaps * padded);
    for (int64_t i = begin; i < end; ++i) {
      const EvenSquare<float> points = {sums + i * padded, point_size};
      for (int index = kPoints; index < parts * kPoints; ++index)
        add_row(points[index], padded, points[index % kPoints]);
      transform_square<ToTaps>(points, EvenSquare<float>{taps.data(), padded}, padded);
      if (!all_finite(taps.data(), kTaps * padded)) finite = false;
      for (int64_t o = 0; o < outputs; ++o) {
        for (int64_t t = 0; t < kTaps; ++t)
          filters.data[i * filters.input + o * filters.output + t * filters.tap] = taps[t * padded + o];
      }
    }
  });
  return finite;
}

/// Each thread sums over a fixed range of bands, so the result does not depend on timing.
bool filter_gradient(int64_t batch, const Images<const float>& output, const Images<const float>& input,
                     std::array<int64_t, 2> padding, Filters<float> filters) {
  const int64_t outputs = output.padded_channels(), point_size = input.channels * outputs;
  const Tiling tiling(batch, output, input.channels, available_threads());
  const int64_t parts = std::min<int64_t>(available_threads(), tiling.bands());
  const Scratch<float> sums(parts * kPoints * point_size);
  parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
    const TransformedTiles factors(kMostGradientChunkTiles, input.padded_channels());
    const TransformedTiles gradients(kMostGradientChunkTiles, outputs);
    for (int64_t part = begin; part < end; ++part) {
      bool started = false;
      for (int64_t band = part * tiling.bands() / parts; band < (part + 1) * tiling.bands() / parts; ++band) {
        const PixelRows<const float> inputs = tiling.rows_of(band, input, 4, padding[0]);
        const PixelRows<const float> results = tiling.rows_of(band, output, 2, 0);
        tiling.for_each_chunk<kMostGradientChunkTiles>(band, [&](std::span<const Tile> tiles) {
          factors.fill<FromInputs>(inputs, tiles, padding);
          gradients.fill<ToProducts>(results, tiles, {0, 0});
          for (int64_t point = 0; point < kPoints; ++point) {
            multiply_panels<float>(
                {.m = input.channels,
                 .n = outputs,
                 .k = std::ssize(tiles),
                 .a = {factors.point(point), 1, factors.stride()},
                 .b = {gradients.point(point), gradients.stride(), 1},
                 .out = sums.data() + (part * kPoints + point) * point_size,
                 .out_row_stride = outputs,
                 .accumulate = started});
          }
          started = true;
        });
      }
    }
  });
  return finish_filters(sums.data(), parts, input.channels, output.channels, filters);
}

/// Whether the filters seem to be masked. A mask zeroes a tap for at least a run of channels, while one or two zeros
/// can occur by chance.
bool has_masked_taps(const Convolution& p, const float* filters) {
  std::atomic<int64_t> zeros = 0;
  const int64_t row = p.inputs * kTaps;
  parallel_for(p.outputs, grain_for(row / 4), [&](int64_t begin, int64_t end) {
    for (const float* weights = filters + begin * row; weights < filters + end * row; weights += row) {
      int32_t found = 0;
#pragma omp simd reduction(+ : found)
      for (int64_t i = 0; i < row; ++i) found += weights[i] == 0 ? 1 : 0;
      if (found > 0) zeros += found;
    }
  });
  return zeros >= kLeastMaskedTaps;
}

bool convolve(const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  const auto& [result, first, second, bias, epilogue] = operands;
  const ConvolutionAxis &y = p.axes[1], &x = p.axes[2];
  const auto inputs = [&]<class T>(T* data) { return Images<T>{data, p.inputs, y.input, x.input, p.channels_last}; };
  const auto outputs = [&]<class T>(T* data) {
    return Images<T>{data, p.outputs, y.output, x.output, p.channels_last};
  };
  const int64_t along_inputs = p.channels_last ? 1 : kTaps, along_outputs = p.inputs * kTaps;
  const int64_t along_taps = p.channels_last ? p.inputs : 1;
  if (target == ConvolutionTarget::weight) {
    return filter_gradient(p.batch, outputs(first), inputs(second), {y.padding, x.padding},
                           {result, along_inputs, along_outputs, along_taps});
  }
  if (has_masked_taps(p, second)) return false;
  if (target == ConvolutionTarget::output) {
    const std::vector<OutputBlock> failed = correlate(
        p.batch, outputs(result), inputs(first), {y.padding, x.padding},
        {second, along_inputs, along_outputs, along_taps}, false, bias, epilogue);
    if (failed.empty() || epilogue == nullptr) return failed.empty();
    mend_blocks(p, operands, failed);
    return true;
  }
  return correlate(p.batch, inputs(result), outputs(first), {2 - y.padding, 2 - x.padding},
                   {second, along_outputs, along_inputs, along_taps}, true, nullptr, nullptr)
      .empty();
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

bool suits_winograd(const Convolution& p) {
  const auto is_plain = [](const ConvolutionAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.padding >= 0 && axis.padding <= 2;
  };
  if (p.rank != 2 || p.groups != 1 || !is_plain(p.axes[1]) || !is_plain(p.axes[2])) return false;
  // With few channels, the transforms of the images cost more than they save. With few tiles, so does the transform of
  // the filters.
  constexpr int64_t kLeastChannels = 16, kLeastTilesPerThread = 48;
  const int64_t tiles = p.batch * (p.axes[1].output / 2) * (p.axes[2].output / 2);
  return std::min(p.inputs, p.outputs) >= kLeastChannels && tiles >= kLeastTilesPerThread * available_threads();
}

/// Each thread sums a transformed gradient of its own. Together those must be small, or in proportion to the operands.
bool has_room_for_partial_sums(const Convolution& p) {
  constexpr int64_t kSmall = 16 << 20, kMostWeights = 8;
  const ConvolutionAxis &y = p.axes[1], &x = p.axes[2];
  const int64_t filters = p.inputs * p.outputs;
  const int64_t images = p.batch * (p.inputs * y.input * x.input + p.outputs * y.output * x.output);
  return filters * 4 * 4 * available_threads() <= std::max(kSmall, images + kMostWeights * filters * 3 * 3);
}

}  // namespace

bool winograd_convolve(const Convolution& problem, ConvolutionTarget target,
                       const ConvolutionOperands<float>& operands) {
  if (!suits_winograd(problem)) return false;
  if (target == ConvolutionTarget::weight && !has_room_for_partial_sums(problem)) return false;
  return PULLBACK_DISPATCH(winograd::convolve)(problem, target, operands);
}

}  // namespace pullback::kernels
#endif

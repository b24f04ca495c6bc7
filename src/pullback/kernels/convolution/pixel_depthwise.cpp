// A few neighbouring points of a line are computed together, so that a vector of the source is loaded once for all the
// taps in a row of the window. A table points to the pixels under those rows, or to a pixel of zeros for the padding.
#include "pullback/kernels/convolution/pixel_depthwise.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/convolution/pixel_depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/convolution/correlation.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::pixel_depthwise {
namespace {

constexpr int64_t kLanes = simd::kLanes<float>;
constexpr int kSpanPoints = 8;

constexpr int64_t columns_under_span(int64_t width, int64_t step) { return (kSpanPoints - 1) * step + width; }

/// Taps that meet neighbouring pixels, described by the leftmost.
struct WindowRow {
  Triple offset;
  int64_t filter;       ///< The offset of its weights among [taps, channels].
  int64_t filter_step;  ///< From there to the next tap's.
};

/// At most `kSpanPoints` neighbouring points, for a range of channels that starts at a multiple of `kLanes`.
struct Span {
  std::span<const WindowRow> rows;
  const float* const* pixels;  ///< [rows, columns under the span].
  int64_t points;
  int64_t result_step;
  int64_t begin;
  int64_t end;
  int64_t channels;  ///< Of a whole pixel. The last vector overlaps the one before, so that it ends with the pixel.
  int64_t ahead;     ///< Memory is fetched this many points ahead.
  int64_t new_rows;  ///< How many of the last rows the line before has not read.
};

/// The address may lie anywhere.
HWY_INLINE void fetch(const float* from, int64_t ahead) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(from) + static_cast<uintptr_t>(ahead) * sizeof(float);
  __builtin_prefetch(std::bit_cast<const void*>(address), /*write=*/0, /*locality=*/2);
}

/// Fetches a later span's share of memory for one vector of channels.
template <int Width, int Step>
HWY_INLINE void fetch_ahead(const Span& span, int64_t channel, const float* result) {
  for (int64_t row = std::ssize(span.rows) - span.new_rows; row < std::ssize(span.rows); ++row) {
    const float* const pixel = span.pixels[row * columns_under_span(Width, Step) + Width / 2];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSpanPoints * Step * kLanes; i += kCacheLineSize<float>)
      fetch(pixel, (span.ahead * span.channels + channel * kSpanPoints) * Step + i);
  }
  if (channel % kCacheLineSize<float> != 0) return;
#pragma GCC unroll 8
  for (int64_t i = 0; i < kSpanPoints; ++i) fetch(result, (span.ahead + i) * span.result_step + channel);
}

template <int Width, int Step>
HWY_NOINLINE void sum_taps(const Span& given, const float* filters, const float* bias, float* result) {
  constexpr int kColumns = columns_under_span(Width, Step);
  const simd::Tag<float> d;
  const Span span = given;
  for (int64_t slot = span.begin; slot < span.end; slot += kLanes) {
    const int64_t channel = std::min(slot, span.channels - kLanes);
    fetch_ahead<Width, Step>(span, slot, result);
    simd::Vector<float> sums[kSpanPoints];
#pragma GCC unroll 8
    for (auto& sum : sums) sum = hn::LoadU(d, bias + channel);
    const float* const* pixels = span.pixels;
    for (const WindowRow& row : span.rows) {
      simd::Vector<float> weights[Width];
#pragma GCC unroll 8
      for (int tap = 0; tap < Width; ++tap)
        weights[tap] = hn::LoadU(d, filters + row.filter + tap * row.filter_step + channel);
#pragma GCC unroll 32
      for (int column = 0; column < kColumns; ++column) {
        const auto value = hn::LoadU(d, pixels[column] + channel);
#pragma GCC unroll 8
        for (int i = 0; i < kSpanPoints; ++i) {
          if (const int tap = column - i * Step; tap >= 0 && tap < Width)
            sums[i] = hn::MulAdd(value, weights[tap], sums[i]);
        }
      }
      pixels += kColumns;
    }
#pragma GCC unroll 8
    for (int i = 0; i < kSpanPoints; ++i) {
      if (i < span.points) hn::StoreU(sums[i], d, result + i * span.result_step + channel);
    }
  }
}

/// Adds to `totals`, which is [vectors of the span's channels, taps, lanes].
template <int Width, int Step>
HWY_NOINLINE void sum_products(const Span& given, const float* gradient, float* totals) {
  constexpr int kColumns = columns_under_span(Width, Step);
  const simd::Tag<float> d;
  const Span span = given;
  for (int64_t slot = span.begin; slot < span.end; slot += kLanes) {
    const int64_t channel = std::min(slot, span.channels - kLanes);
    fetch_ahead<Width, Step>(span, slot, gradient);
    const float* const* pixels = span.pixels;
    for (size_t row = 0; row < span.rows.size(); ++row, pixels += kColumns, totals += Width * kLanes) {
      simd::Vector<float> sums[Width], values[kColumns];
#pragma GCC unroll 8
      for (auto& sum : sums) sum = hn::Zero(d);
#pragma GCC unroll 8
      for (int i = 0; i < kSpanPoints; ++i) {
        if (i == span.points) break;
        const auto factor = hn::LoadU(d, gradient + i * span.result_step + channel);
#pragma GCC unroll 8
        for (int tap = 0; tap < Width; ++tap) {
          const int column = i * Step + tap;
          if (i == 0 || tap >= Width - Step) values[column] = hn::LoadU(d, pixels[column] + channel);
          sums[tap] = hn::MulAdd(factor, values[column], sums[tap]);
        }
      }
#pragma GCC unroll 8
      for (int tap = 0; tap < Width; ++tap)
        hn::Store(hn::Add(sums[tap], hn::Load(d, totals + tap * kLanes)), d, totals + tap * kLanes);
    }
  }
}

struct SpanKernels {
  int64_t width;
  int64_t step;
  decltype(&sum_taps<1, 1>) taps;
  decltype(&sum_products<1, 1>) products;
};

template <int Width, int Step>
constexpr SpanKernels kKernelsOf = {Width, Step, sum_taps<Width, Step>, sum_products<Width, Step>};

constexpr SpanKernels kKernels[] = {kKernelsOf<1, 1>, kKernelsOf<2, 1>, kKernelsOf<3, 1>, kKernelsOf<5, 1>,
                                    kKernelsOf<7, 1>, kKernelsOf<3, 2>, kKernelsOf<5, 2>};

/// The taps of one phase.
struct Window {
  Window(const Correlation& c, const CorrelationPhase& phase) : write(phase.write) {
    const std::vector<Tap>& taps = phase.reads;
    const auto is_in_first_row = [&](const Tap& tap) {
      return tap.offset[0] == taps[0].offset[0] && tap.offset[1] == taps[0].offset[1];
    };
    const int64_t width = std::max<int64_t>(std::ranges::count_if(taps, is_in_first_row), 1);
    for (int64_t first = 0; first < std::ssize(taps); first += width) {
      // The gradient of the input meets the taps from right to left.
      const auto [left, right] =
          std::ranges::minmax(taps[first], taps[first + width - 1], {}, [](const Tap& tap) { return tap.offset[2]; });
      if (right.offset[2] - left.offset[2] != width - 1) return;
      rows.push_back({left.offset, left.weight * c.groups,
                      (right.weight - left.weight) / std::max<int64_t>(width - 1, 1) * c.groups});
    }
    std::ranges::sort(rows, {}, &WindowRow::offset);
    for (const SpanKernels& each : kKernels) {
      if (each.width == width && each.step == c.source.step[2]) kernels = &each;
    }
  }

  const Tap& write;
  std::vector<WindowRow> rows;
  const SpanKernels* kernels = nullptr;  ///< Null if none serves the window.
};

/// A task takes some lines of points, which are numbered through the whole batch, for a slice of the channels.
class Lines {
 public:
  Lines(const Correlation& c, std::span<const Window> windows) : c_(c), windows_(windows) {}

  void correlate(const ConvolutionOperands<float>& operands) const {
    const Scratch<float> filters(taps_ * channels_);
    copy_matrix<float>({operands.second, 1, taps_}, taps_, channels_, filters.data(), channels_);
    const float* const bias = operands.bias != nullptr ? operands.bias : zeros_.data();
    parallel_for(slices_ * lines_, convolution_grain(slices_ * lines_, threads_), [&](int64_t begin, int64_t end) {
      std::vector<const float*> pixels;
      for (int64_t task = begin; task < end; ++task) {
        const int64_t line = task % lines_, channel = task / lines_ * slice_, in_image = lines_ / c_.batch;
        for (const Window& window : windows_) {
          for_each_span(window, operands.first, line, channel, pixels, [&](const Span& span, int64_t element) {
            window.kernels->taps(span, filters.data(), bias, operands.result + element);
          });
        }
        if (operands.epilogue == nullptr) continue;
        (*operands.epilogue)(
            {line / in_image, channel, slice_end(channel) - channel, line % in_image * c_.points[2], c_.points[2]});
      }
    });
  }

  /// The lines are cut into parts, each of which has sums of its own. Together those are smaller than the output.
  void differentiate_weight(const ConvolutionOperands<float>& operands) const {
    // Rounding error grows with the length of a running sum, so a few lines at a time are summed apart.
    const int64_t band = count_steps(32 * kSpanPoints, c_.points[2]), size = pad_to(channels_, kLanes) * taps_;
    const int64_t wanted = threads_ > 1 ? count_steps(threads_ * kConvolutionTasksPerThread, slices_) : 1;
    const int64_t parts = std::clamp<int64_t>(lines_ * c_.points[2] / (2 * taps_), 1, std::min(wanted, lines_));
    const Scratch<float> sums(parts * size);
    parallel_for(parts * slices_, convolution_grain(parts * slices_, threads_), [&](int64_t begin, int64_t end) {
      std::vector<const float*> pixels;
      const Scratch<float> recent(size);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task / slices_, channel = task % slices_ * slice_, last = (part + 1) * lines_ / parts;
        const int64_t count = pad_to(slice_end(channel) - channel, kLanes) * taps_;
        float* const own = sums.data() + part * size + channel * taps_;
        std::fill_n(own, count, 0.0F);
        for (int64_t first = part * lines_ / parts; first < last; first += band) {
          std::fill_n(recent.data(), count, 0.0F);
          for (int64_t line = first; line < std::min(first + band, last); ++line) {
            for_each_span(windows_[0], operands.second, line, channel, pixels, [&](const Span& span, int64_t element) {
              windows_[0].kernels->products(span, operands.first + element, recent.data());
            });
          }
          add_row(recent.data(), count, own);
        }
      }
    });

    parallel_for(count_steps(channels_, kLanes), grain_for(parts * taps_ * kLanes), [&](int64_t begin, int64_t end) {
      for (int64_t slot = begin * kLanes; slot < end * kLanes; slot += kLanes) {
        float* const total = sums.data() + slot * taps_;
        for (int64_t part = 1; part < parts; ++part) add_row(total + part * size, taps_ * kLanes, total);
        const int64_t lanes = std::min(kLanes, channels_ - slot);
        copy_matrix<float>({total + kLanes - lanes, 1, kLanes}, lanes, taps_, operands.result + slot * taps_, taps_);
      }
    });
  }

 private:
  /// The weights of a slice stay in the first-level cache.
  static constexpr int64_t kSliceWeights = 8 << 10;
  /// How far ahead memory is fetched, in elements.
  static constexpr int64_t kLeastAhead = 1024;

  /// The last slice also takes the channels that fill no vector, because their vector overlaps it.
  int64_t slice_end(int64_t channel) const { return channel / slice_ + 1 < slices_ ? channel + slice_ : channels_; }

  /// Calls `visit(span, its offset in the result)` along a line. `pixels` is room for the table.
  template <class Visit>
  HWY_INLINE void for_each_span(const Window& window, const float* source, int64_t line, int64_t channel,
                                std::vector<const float*>& pixels, const Visit& visit) const {
    const int64_t image = line / c_.points[1] / c_.points[0];
    const int64_t z = line / c_.points[1] % c_.points[0], y = line % c_.points[1];
    const Tap& write = window.write;
    if (z >= write.end[0] || y >= write.end[1]) return;
    const auto [depth, height, width] = c_.source.size;
    const int64_t step = c_.source.step[2], columns = columns_under_span(window.kernels->width, step);
    const int64_t pixel = channels_, result_step = c_.result.step[2] * pixel;
    const int64_t element =
        image * c_.result.image_stride + static_cast<int64_t>(write.distance) +
        (z * c_.result.step[0] * c_.result.size[1] + y * c_.result.step[1]) * c_.result.size[2] * pixel;
    pixels.resize(window.rows.size() * columns);
    Span span = {
        .rows = window.rows,
        .pixels = pixels.data(),
        .points = 0,
        .result_step = result_step,
        .begin = channel,
        .end = slice_end(channel),
        .channels = pixel,
        .ahead = ahead_,
        .new_rows = slices_ > 1 ? 0 : std::min(c_.source.step[1], std::ssize(window.rows))};
    const float* const zeros = zeros_.data();
    for (int64_t x = 0; x < write.end[2]; x += kSpanPoints) {
      const float** to = pixels.data();
      for (const WindowRow& row : window.rows) {
        const int64_t plane = z * c_.source.step[0] + row.offset[0], top = y * c_.source.step[1] + row.offset[1];
        const int64_t left = x * step + row.offset[2];
        const bool inside = plane >= 0 && plane < depth && top >= 0 && top < height;
        const auto limit = static_cast<uint64_t>(inside ? width : 0);
        const float* const start = inside ? source + ((image * depth + plane) * height + top) * width * pixel : zeros;
        for (int64_t i = left; i < left + columns; ++i)
          *to++ = static_cast<uint64_t>(i) < limit ? start + i * pixel : zeros;
      }
      span.points = std::min<int64_t>(kSpanPoints, write.end[2] - x);
      visit(span, element + x * result_step);
    }
  }

  const Correlation& c_;
  std::span<const Window> windows_;
  int64_t channels_ = c_.groups;
  int64_t taps_ = c_.group_weights;
  int64_t threads_ = threads_for_convolution(c_);
  int64_t lines_ = c_.batch * c_.points[0] * c_.points[1];
  int64_t slice_ = even_block(channels_, std::max(kSliceWeights / taps_, 4 * kLanes), kLanes);
  int64_t slices_ = count_steps(channels_ - channels_ % kLanes, slice_);
  int64_t ahead_ = std::max<int64_t>(kSpanPoints, kLeastAhead / channels_);
  std::vector<float> zeros_ = std::vector<float>(channels_);
};

bool convolve(const Correlation& c, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  if (c.groups < kLanes) return false;
  std::vector<Window> windows;
  for (const CorrelationPhase& phase : c.phases) {
    if (windows.emplace_back(c, phase).kernels == nullptr) return false;
  }
  const Lines lines(c, windows);
  if (target == ConvolutionTarget::weight) {
    lines.differentiate_weight(operands);
  } else {
    lines.correlate(operands);
  }
  return true;
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE::pixel_depthwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

bool pixel_depthwise_convolve(const Convolution& p, ConvolutionTarget target,
                              const ConvolutionOperands<float>& operands) {
  // Shorter lines would leave most of a span idle.
  constexpr int64_t kLeastPoints = 4;
  if (!p.channels_last || p.inputs != 1 || p.outputs != 1 || p.axes[2].output < kLeastPoints) return false;
  return PULLBACK_DISPATCH(pixel_depthwise::convolve)(Correlation(p, target), target, operands);
}

}  // namespace pullback::kernels
#endif

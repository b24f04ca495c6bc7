#include "pullback/kernels/convolution/correlation.h"

#include <algorithm>

#include "pullback/base/thread_team.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {
namespace {

struct AxisTap {
  int64_t index;
  int64_t offset;
};

/// The taps of each phase along one axis.
std::vector<std::vector<AxisTap>> axis_phases(const ConvolutionAxis& axis, bool transposed) {
  std::vector<std::vector<AxisTap>> phases(transposed ? std::min(axis.stride, axis.input) : 1);
  for (int64_t index = 0; index < axis.taps; ++index) {
    const int64_t offset = index * axis.dilation - axis.padding;
    if (!transposed) {
      phases[0].push_back({index, offset});
      continue;
    }
    const int64_t remainder = offset % axis.stride, phase = remainder < 0 ? remainder + axis.stride : remainder;
    if (phase < std::ssize(phases)) phases[phase].push_back({index, (remainder < 0 ? 1 : 0) - offset / axis.stride});
  }
  return phases;
}

CorrelatedImages images_of(const Convolution& p, int64_t channels, int64_t ConvolutionAxis::* extent,
                           bool channels_last, int64_t weight_stride) {
  const Triple size = {p.axes[0].*extent, p.axes[1].*extent, p.axes[2].*extent};
  return {.channels = channels,
          .channels_last = channels_last,
          .size = size,
          .step = {1, 1, 1},
          .image_stride = p.groups * channels * volume_of(size),
          .channel_stride = channels_last ? 1 : volume_of(size),
          .position_stride = channels_last ? p.groups * channels : 1,
          .weight_stride = weight_stride};
}

}  // namespace

Correlation::Correlation(const Convolution& p, ConvolutionTarget target, bool channels_last)
    : batch(p.batch), groups(p.groups) {
  const bool transposed = target == ConvolutionTarget::input;
  const int64_t taps = p.axes[0].taps * p.axes[1].taps * p.axes[2].taps;
  group_weights = p.outputs * p.inputs * taps;
  source = images_of(
      p, p.inputs, &ConvolutionAxis::input, transposed ? p.channels_last : channels_last, channels_last ? 1 : taps);
  result =
      images_of(p, p.outputs, &ConvolutionAxis::output, transposed ? channels_last : p.channels_last, p.inputs * taps);
  if (transposed) std::swap(source, result);

  std::array<std::vector<std::vector<AxisTap>>, 3> along;
  for (size_t i = 0; i < along.size(); ++i) {
    along[i] = axis_phases(p.axes[i], transposed);
    result.step[i] = std::ssize(along[i]);
    points[i] = count_steps(result.size[i], result.step[i]);
    if (!transposed && points[i] > 1) source.step[i] = p.axes[i].stride;
  }
  for (int64_t i = 0; i < volume_of(result.step); ++i) {
    const Triple first = {i / result.step[2] / result.step[1], i / result.step[2] % result.step[1], i % result.step[2]};
    std::vector<Tap> reads;
    for (const AxisTap& z : along[0][first[0]]) {
      for (const AxisTap& y : along[1][first[1]]) {
        for (const AxisTap& x : along[2][first[2]]) {
          const int64_t index = (z.index * p.axes[1].taps + y.index) * p.axes[2].taps + x.index;
          reads.push_back(
              tap_at(source, points, {z.offset, y.offset, x.offset}, channels_last ? index * p.inputs : index));
        }
      }
    }
    most_taps = std::max(most_taps, std::ssize(reads));
    phases.push_back({std::move(reads), tap_at(result, points, first)});
  }
}

Tap tap_at(const CorrelatedImages& images, const Triple& points, const Triple& offset, int64_t weight) {
  Tap tap{weight, offset, 0, {}, {}};
  for (size_t i = 0; i < offset.size(); ++i) {
    const auto first_reaching = [&](int64_t position) {
      return position <= offset[i] ? 0 : std::min((position - offset[i] - 1) / images.step[i] + 1, points[i]);
    };
    tap.distance = tap.distance * images.size[i] + static_cast<uint64_t>(offset[i]) * images.position_stride;
    tap.begin[i] = first_reaching(0);
    tap.end[i] = first_reaching(images.size[i]);
  }
  return tap;
}

bool is_pointwise(const ConvolutionAxis& axis) {
  return axis.taps == 1 && axis.padding == 0 && axis.input == axis.output && (axis.stride == 1 || axis.input == 1);
}

int64_t threads_for_convolution(const Correlation& c) {
  // A few microseconds of multiply-adds. Moving an element takes about as long as `kMoveCost` of them.
  constexpr double kWorkPerThread = 1 << 17, kMoveCost = 8;
  const double work =
      static_cast<double>(c.batch) *
      (static_cast<double>(volume_of(c.points)) * static_cast<double>(c.groups * c.group_weights) +
       kMoveCost * static_cast<double>(c.source.image_stride + c.result.image_stride));
  return static_cast<int64_t>(std::clamp<double>(work / kWorkPerThread, 1, available_threads()));
}

int64_t convolution_grain(int64_t tasks, int64_t threads) {
  return threads > 1 ? std::max<int64_t>(tasks / (threads * kConvolutionTasksPerThread), 1) : tasks;
}

}  // namespace pullback::kernels

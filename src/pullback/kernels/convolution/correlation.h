// A convolution, or the gradient of its input, as sums that each gather from a source and write one result.
//
// A convolution's points are its outputs. The gradient of a strided convolution's input has one phase for each
// remainder of a position by the stride, because the positions of a phase meet the same taps. Each phase then is a
// convolution of the output's gradient with stride 1, whose results lie a stride apart.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "pullback/kernels/convolution/convolution.h"

namespace pullback::kernels {

/// A value for depth, height and width.
using Triple = std::array<int64_t, 3>;

constexpr int64_t volume_of(const Triple& size) { return size[0] * size[1] * size[2]; }

/// The source or the result of a correlation. Point `q` meets a tap at position `q * step + offset`.
struct CorrelatedImages {
  int64_t channels;  ///< In each group.
  bool channels_last;
  Triple size;
  Triple step;
  int64_t image_stride;
  int64_t channel_stride;
  int64_t position_stride;
  int64_t weight_stride;  ///< Between the weights of neighbouring channels.
};

struct Tap {
  int64_t weight;  ///< The offset of its weight within a filter.
  Triple offset;
  uint64_t distance;  ///< The offset in elements. It may wrap around in a vast padding.
  Triple begin;       ///< From `begin` to `end`, the points meet it inside the image.
  Triple end;
};

struct CorrelationPhase {
  std::vector<Tap> reads;  ///< In the source. There may be none.
  Tap write;               ///< In the result.
};

struct Correlation {
  /// The gradient of the weight relates the same elements as the output does, and so has the same correlation.
  Correlation(const Convolution& problem, ConvolutionTarget target)
      : Correlation(problem, target, problem.channels_last) {}
  /// The source and the weight may have another memory format than the result, which has that of the problem.
  Correlation(const Convolution& problem, ConvolutionTarget target, bool channels_last);

  int64_t batch;
  int64_t groups;
  int64_t group_weights;  ///< The number of weights in each group.
  int64_t most_taps = 1;  ///< The most that any phase reads, and at least 1.
  Triple points;
  CorrelatedImages source;
  CorrelatedImages result;
  std::vector<CorrelationPhase> phases;
};

Tap tap_at(const CorrelatedImages& images, const Triple& points, const Triple& offset, int64_t weight = 0);

/// Whether each output reads the input at its own position alone.
bool is_pointwise(const ConvolutionAxis& axis);

/// The threads that a convolution has enough work for.
int64_t threads_for_convolution(const Correlation& correlation);

/// Several tasks for each thread let a fast one make up for a slow one.
inline constexpr int64_t kConvolutionTasksPerThread = 4;

/// The grain that cuts `tasks` into that many pieces for each thread.
int64_t convolution_grain(int64_t tasks, int64_t threads);

}  // namespace pullback::kernels

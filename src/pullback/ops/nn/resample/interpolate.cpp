#include "pullback/ops/nn/resample/interpolate.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <utility>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/axis_filter.h"
#include "pullback/kernels/resample.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/creation/input_format.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/pool/avg_pool.h"
#include "pullback/ops/nn/resample/cubic.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/channels_last.h"

namespace pullback {
namespace {

using namespace detail;

/// One axis of a resize.
struct Resampling {
  int64_t inputs;
  int64_t outputs;
  double step;  ///< Inputs for each output.
};

Tensor nearest_along(const Tensor& x, int64_t axis, const Resampling& line, double offset) {
  if (const int64_t copies = line.outputs / line.inputs;
      copies > 1 && copies * line.inputs == line.outputs && line.step == 1 / static_cast<double>(copies)) {
    // Repeating each element is a strided copy, and its gradient a sum.
    Shape shape = x.shape().copy();
    shape.insert(shape.begin() + axis + 1, copies);
    return x.unsqueeze(axis + 1).expand(shape).contiguous().flatten(axis, axis + 1);
  }
  std::vector<int64_t> sources(line.outputs);
  for (int64_t i = 0; i < line.outputs; ++i) {
    // In float32, which decides the ties as PyTorch does.
    const float place = static_cast<float>(static_cast<double>(i) + offset) * static_cast<float>(line.step);
    sources[i] = static_cast<int64_t>(std::min<double>(place, static_cast<double>(line.inputs - 1)));
  }
  return index_select(x, axis, tensor(sources).to(x.device()));
}

/// The weight at `distance` of the filter that reaches `radius` elements: linear, cubic or Lanczos'.
double filter_weight(int64_t radius, double distance, bool antialias) {
  if (distance >= static_cast<double>(radius)) return 0;
  if (radius == 1) return 1 - distance;
  const double a = antialias ? -0.5 : kCubicSharpness, angle = std::numbers::pi * distance;
  if (radius == 2) return distance <= 1 ? cubic_near(distance, a) : cubic_far(distance, a);
  return distance == 0 ? 1 : 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
}

/// For each output, `count` inputs and their weights, which add up to 1.
struct FilterTaps {
  int64_t count;
  std::vector<int64_t> sources;
  std::vector<double> weights;
};

/// Taps beyond an end read the last element or, with antialiasing, are left out.
FilterTaps filter_taps(const Resampling& line, int64_t radius, const InterpolateOptions& options) {
  const double stretch = options.antialias ? std::max(line.step, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil(static_cast<double>(radius) * stretch));
  const double shift = options.align_corners && !options.antialias ? 0 : 0.5;
  FilterTaps taps{2 * reach};
  for (int64_t i = 0; i < line.outputs; ++i) {
    const double centre = (static_cast<double>(i) + shift) * line.step - shift;
    const auto base = static_cast<int64_t>(std::floor(centre));
    double total = 0;
    for (int64_t tap = base - reach + 1; tap <= base + reach; ++tap) {
      taps.sources.push_back(std::clamp<int64_t>(tap, 0, line.inputs - 1));
      const bool dropped = options.antialias && taps.sources.back() != tap;
      const double distance = std::abs(static_cast<double>(tap) - centre) / stretch;
      total += taps.weights.emplace_back(dropped ? 0 : filter_weight(radius, distance, options.antialias));
    }
    for (double& weight : std::span(taps.weights).last(taps.count)) weight /= total;
  }
  return taps;
}

/// The filter, or its transpose for `inputs` inputs, in simpler ops.
Tensor filtered_by_taps(const Tensor& x, int64_t axis, const FilterTaps& taps, int64_t inputs, bool transposed) {
  Shape spread(x.dim() - axis, 1), whole = x.shape().copy();
  spread[0] = -1;
  whole[axis] = inputs;
  const Tensor where_from = tensor(taps.sources).view({-1, taps.count}).to(x.device());
  const Tensor shares = tensor(taps.weights).view({-1, taps.count}).to(x.dtype()).to(x.device());
  Tensor total = transposed ? zeros(whole, x.options()) : Tensor();
  for (int64_t tap = 0; tap < taps.count; ++tap) {
    const Tensor index = where_from.select(1, tap), share = shares.select(1, tap).reshape(spread);
    if (transposed) {
      total = index_add(total, axis, index, x * share);
    } else {
      const Tensor term = index_select(x, axis, index) * share;
      total = total.defined() ? total + term : term;
    }
  }
  return total;
}

// The input is float32 or float64. The transpose goes from `outputs` to `inputs` elements.
const Op filter_axis_op =
    primitive("_filter_axis",
              "Tensor input, Axis dim, bool transposed, int inputs, int outputs, float step, int radius, "
              "bool align_corners, bool antialias")
        .shape([](const Tensor& input, int64_t axis, bool transposed, int64_t inputs, int64_t outputs) {
          TensorMeta meta{input.shape().copy(), input.dtype()};
          meta.shape[axis] = transposed ? inputs : outputs;
          return meta;
        })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, bool transposed, int64_t inputs,
                   int64_t outputs, double step, int64_t radius, bool align_corners, bool antialias) {
          const FilterTaps taps =
              filter_taps({inputs, outputs, step}, radius, {.align_corners = align_corners, .antialias = antialias});
          visit_float_or_double(input.dtype(), [&]<class T>(T) {
            kernels::filter_axis<T>(
                {inputs, outputs, taps.sources, taps.weights}, transposed,
                element_count(input.shape().first(axis)).value(), element_count(input.shape().from(axis + 1)).value(),
                out.data<T>(), packed(input).data<T>());
          });
        })
        .decomposition([](const Tensor& input, int64_t axis, bool transposed, int64_t inputs, int64_t outputs,
                          double step, int64_t radius, bool align_corners, bool antialias) {
          const FilterTaps taps =
              filter_taps({inputs, outputs, step}, radius, {.align_corners = align_corners, .antialias = antialias});
          return filtered_by_taps(input, axis, taps, inputs, transposed);
        })
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    return filter_axis_op(
                        c.grad(), c.arg<int64_t>(1), !c.arg<bool>(2), c.arg<int64_t>(3), c.arg<int64_t>(4),
                        c.arg<double>(5), c.arg<int64_t>(6), c.arg<bool>(7), c.arg<bool>(8));
                  })
        .forward(Forward::linear)
        .batching(Batching::leading);

Tensor filtered_along(const Tensor& x, int64_t axis, const Resampling& line, int64_t radius,
                      const InterpolateOptions& options) {
  const auto filter = [&](const Tensor& dense, int64_t along) {
    return filter_axis_op(
        dense, along, false, line.inputs, line.outputs, line.step, radius, options.align_corners, options.antialias);
  };
  return x.dim() > 3 && has_channels_last(x) ? movedim(filter(movedim(x, 1, -1), axis - 1), -1, 1) : filter(x, axis);
}

constexpr int64_t kMostFractionBits = 22;  ///< Sums of bytes with such weights fit int32.

const Op resample_bytes_op =
    primitive("_resample_bytes", "Tensor input, Axis dim, int taps, int[] sources, int[] weights, int bits")
        .shape([](const Tensor& input, int64_t axis, int64_t taps, IntList sources) {
          TensorMeta meta{input.shape().copy(), DType::uint8};
          meta.shape[axis] = std::ssize(sources) / taps;
          return meta;
        })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, int64_t, IntList sources, IntList weights,
                   int64_t bits) {
          kernels::resample_bytes(
              {input.size(axis), out.size(axis), extents(sources), extents(weights), bits},
              element_count(input.shape().first(axis)).value(), element_count(input.shape().from(axis + 1)).value(),
              out.data<uint8_t>(), packed(input).data<uint8_t>());
        })
        .batching(Batching::leading);

/// Filters a uint8 image along one axis in fixed point, as image libraries do, so that a model gets the pixels that it
/// was trained on. The weights have as many fraction bits as int16 allows, and the result is rounded after each axis.
Tensor bytes_filtered_along(const Tensor& x, int64_t axis, FilterTaps taps) {
  // Taps that read the same element at an end are rounded as one.
  for (int64_t i = 1; i < std::ssize(taps.weights); ++i) {
    if (i % taps.count != 0 && taps.sources[i] == taps.sources[i - 1])
      taps.weights[i] += std::exchange(taps.weights[i - 1], 0);
  }
  const double largest = std::ranges::max(taps.weights);
  int64_t bits = 0;
  while (bits < kMostFractionBits && std::round(std::ldexp(largest, static_cast<int>(bits + 1))) <= INT16_MAX) ++bits;
  Ints weights;
  for (const double weight : taps.weights) weights.push_back(std::llround(std::ldexp(weight, static_cast<int>(bits))));
  return resample_bytes_op(x, axis, taps.count, IntList(taps.sources), weights, bits);
}

bool mode_applies(std::string_view mode, int64_t axes) {
  if (mode == "linear") return axes == 1;
  if (mode == "bilinear" || mode == "bicubic" || mode == "lanczos") return axes == 2;
  if (mode == "trilinear") return axes == 3;
  return (mode == "nearest" || mode == "nearest-exact" || mode == "area") && axes >= 1 && axes <= 3;
}

Tensor interpolate_by_name(const Tensor& input, IntList size, std::string_view mode, bool align_corners, bool antialias,
                           std::optional<double> first, std::optional<double> second, std::optional<double> third) {
  InterpolateOptions options{mode, align_corners, antialias};
  for (const std::optional<double>& scale : {first, second, third}) {
    if (scale) options.scales.push_back(*scale);
  }
  return interpolate(input, size, options);
}

const Op interpolate_composites[] = {
    composite<interpolate_by_name>(
        "interpolate",
        "Tensor input, int[] size, str mode, bool align_corners, bool antialias, float? "
        "scale0=None, float? scale1=None, float? scale2=None")
        .layer(),
};

}  // namespace

Tensor interpolate(const Tensor& input, IntList size, const InterpolateOptions& options) {
  const std::string_view mode = options.mode;
  const int64_t axes = input.dim() - 2;
  const bool nearest = mode == "nearest" || mode == "nearest-exact";
  const int64_t radius = mode == "lanczos" ? 3 : mode == "bicubic" ? 2 : 1;
  check<NotImplementedError>(
      mode_applies(mode, axes), "interpolate: mode '{}' does not apply to shape {}", mode, input.shape());
  check<ValueError>(
      std::ssize(size) == axes && (options.scales.empty() || options.scales.size() == size.size()),
      "interpolate: shape {} has {} spatial axes, but the size is {}", input.shape(), axes, ShapeRef(size));
  check<ValueError>(
      options.antialias ? axes == 2 && !nearest && mode != "area" : radius < 3,
      "interpolate: antialias is optional in modes bilinear and bicubic, needed in lanczos, and refused in others");
  check(std::ranges::min(size) > 0 && !input.shape().from(1).contains(0) &&
            std::ranges::all_of(options.scales, [](double scale) { return scale > 0; }),
        "interpolate: sizes and scales must be greater than 0, got {} and {}", input.shape(), ShapeRef(size));
  if (mode == "area")
    return std::array{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}[axes - 1](input, size);
  check<NotImplementedError>(
      input.is_floating_point() || input.dtype() == DType::uint8, "interpolate: not implemented for {}", input.dtype());

  Tensor x = nearest || !input.is_floating_point() ? input : input.to(compute_dtype(input.dtype()));
  for (int64_t i = axes - 1; i >= 0; --i) {
    const auto from = static_cast<double>(input.size(2 + i)), to = static_cast<double>(size[i]);
    // As in PyTorch, these filters leave alone an axis that keeps its size, whatever its scale.
    if (from == to && !nearest && (radius == 1 || options.antialias || !x.is_floating_point())) continue;
    // Like PyTorch, "nearest" ignores the scale if an image's axis keeps or exactly doubles its size.
    const bool by_size = options.scales.empty() || (mode == "nearest" && axes == 2 && (to == from || to == 2 * from));
    double step = by_size ? from / to : 1 / options.scales[i];
    if (options.align_corners) step = to > 1 ? (from - 1) / (to - 1) : 0;
    const Resampling line{input.size(2 + i), size[i], step};
    if (nearest) {
      x = nearest_along(x, 2 + i, line, mode == "nearest" ? 0 : 0.5);
    } else if (x.is_floating_point()) {
      x = filtered_along(x, 2 + i, line, radius, options);
    } else {
      x = bytes_filtered_along(x, 2 + i, filter_taps(line, radius, options));
    }
  }
  return in_format_of(input, x.is_same(input) ? input.clone() : x.to(input.dtype()));
}

}  // namespace pullback

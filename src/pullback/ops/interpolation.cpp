#include "pullback/ops/interpolation.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <utility>

#include "pullback/core/kernel_support.h"
#include "pullback/core/op_builder.h"
#include "pullback/kernels/resample.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"

namespace pullback {
namespace {

using namespace detail;

/// Keys' cubic kernel at a distance of up to 1, and of 1 to 2.
template <class T>
T cubic_near(const T& x, double a) {
  return ((a + 2) * x - (a + 3)) * x * x + 1;
}
template <class T>
T cubic_far(const T& x, double a) {
  return a * (((x - 5) * x + 8) * x - 4);
}

constexpr double kCubicSharpness = -0.75;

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

Tensor filtered_along(const Tensor& x, int64_t axis, const FilterTaps& taps) {
  Shape spread(x.dim() - axis, 1);
  spread[0] = -1;
  const Tensor where_from = tensor(taps.sources).view({-1, taps.count}).to(x.device());
  const Tensor shares = tensor(taps.weights).view({-1, taps.count}).to(x.dtype()).to(x.device());
  Tensor total;
  for (int64_t tap = 0; tap < taps.count; ++tap) {
    const Tensor term = index_select(x, axis, where_from.select(1, tap)) * shares.select(1, tap).reshape(spread);
    total = total.defined() ? total + term : term;
  }
  return total;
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

/// Images are a model's input, so their pixels should be those that it was trained on. Those come from weights with as
/// many binary places as int16 has room for, and from rounding after each axis.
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

/// The elements that each point of a grid mixes. Each tensor is [taps, batch, points].
struct GridTaps {
  Tensor positions;
  Tensor weights;
  Tensor inside;  ///< Where it is false, the position and the weight are 0.
};

/// Each of the `outer` taps with each of those along one more axis, which has `size` elements.
GridTaps crossed(const GridTaps& outer, const GridTaps& inner, SymInt size) {
  return {(outer.positions.unsqueeze(1) * size + inner.positions).flatten(0, 1),
          (outer.weights.unsqueeze(1) * inner.weights).flatten(0, 1),
          logical_and(outer.inside.unsqueeze(1), inner.inside).flatten(0, 1)};
}

/// How `grid_sample` treats one axis of its input.
struct SampledAxis {
  double size;
  std::string_view padding;
  bool align_corners;

  Tensor place_of(const Tensor& coordinate) const {
    return align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  Tensor brought_inside(Tensor place) const {
    if (padding == "zeros") return place;
    if (const double span = align_corners ? size - 1 : size; padding == "reflection" && span > 0) {
      const double edge = align_corners ? 0 : -0.5;
      const Tensor phase = fmod(abs(place - edge), 2 * span);
      place = where(lt(phase, span), phase, 2 * span - phase) + edge;
    }
    return hardtanh(place, 0.0, size - 1);
  }

  GridTaps taps(const Tensor& coordinate, std::string_view mode) const {
    const Tensor place = mode == "bicubic" ? place_of(coordinate) : brought_inside(place_of(coordinate));
    const Tensor base = mode == "nearest" ? round(place.detach()) : floor(place.detach()), t = place - base;
    Tensor at, weights;
    if (mode == "nearest") {
      at = base.unsqueeze(0);
      weights = (floor(t * 0) + 1).unsqueeze(0);  // Ties the result to the grid, whose gradient is then zero.
    } else if (mode == "bilinear") {
      at = stack({base, base + 1});
      weights = stack({1 - t, t});
    } else {
      constexpr double a = kCubicSharpness;
      at = brought_inside(stack({base - 1, base, base + 1, base + 2}));
      weights = stack({cubic_far(t + 1, a), cubic_near(t, a), cubic_near(1 - t, a), cubic_far(2 - t, a)});
    }
    const Tensor inside = logical_and(ge(at, 0), lt(at, size));
    return {where(inside, at, 0).to(DType::int64), where(inside, weights, 0), inside};
  }
};

Tensor interpolate_by_name(const Tensor& input, IntList size, std::string_view mode, bool align_corners, bool antialias,
                           std::optional<double> first, std::optional<double> second, std::optional<double> third) {
  InterpolateOptions options{mode, align_corners, antialias};
  for (const std::optional<double>& scale : {first, second, third}) {
    if (scale) options.scales.push_back(*scale);
  }
  return interpolate(input, size, options);
}

const Op interpolation_composites[] = {
    composite<interpolate_by_name>(
        "interpolate",
        "Tensor input, int[] size, str mode, bool align_corners, bool antialias, float? "
        "scale0=None, float? scale1=None, float? scale2=None")
        .layer(),
    composite<grid_sample>("grid_sample", "Tensor input, Tensor grid, str mode, str padding_mode, bool align_corners")
        .layer(),
    composite<affine_grid>("affine_grid", "Tensor theta, int[] size, bool align_corners").layer(),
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
    // It also copies or doubles the pixels of an image exactly, if that is what the sizes say.
    const bool by_size = options.scales.empty() || (mode == "nearest" && axes == 2 && (to == from || to == 2 * from));
    double step = by_size ? from / to : 1 / options.scales[i];
    if (options.align_corners) step = to > 1 ? (from - 1) / (to - 1) : 0;
    const Resampling line{input.size(2 + i), size[i], step};
    if (nearest) {
      x = nearest_along(x, 2 + i, line, mode == "nearest" ? 0 : 0.5);
    } else {
      FilterTaps taps = filter_taps(line, radius, options);
      x = x.is_floating_point() ? filtered_along(x, 2 + i, taps) : bytes_filtered_along(x, 2 + i, std::move(taps));
    }
  }
  return x.is_same(input) ? input.clone() : x.to(input.dtype());
}

Tensor grid_sample(const Tensor& input, const Tensor& grid, std::string_view mode, std::string_view padding,
                   bool align_corners) {
  if (is_autocasting()) return in_float32(grid_sample, input, grid, mode, padding, align_corners);
  const int64_t axes = input.dim() - 2;
  check<ValueError>(mode == "bilinear" || mode == "nearest" || mode == "bicubic",
                    "grid_sample: the mode must be 'bilinear', 'nearest' or 'bicubic', got '{}'", mode);
  check<ValueError>(padding == "zeros" || padding == "border" || padding == "reflection",
                    "grid_sample: the padding_mode must be 'zeros', 'border' or 'reflection', got '{}'", padding);
  check((axes == 2 || (axes == 3 && mode != "bicubic")) && grid.dim() == input.dim() &&
            grid.shape(0) == input.shape(0) && grid.shape(-1) == axes && !input.shape().from(2).contains(0),
        "grid_sample: the input {} and the grid {} do not fit together in mode '{}'", input.shape(), grid.shape(),
        mode);
  check(grid.dtype() == input.dtype(), "grid_sample: the input is {}, but the grid is {}", input.dtype(), grid.dtype());
  return in_full_precision("grid_sample", input, [&](const Tensor& x) {
    const Tensor points = grid.to(x.dtype()).flatten(1, -2);
    GridTaps taps;
    for (int64_t i = 0; i < axes; ++i) {
      const SampledAxis axis{static_cast<double>(x.size(2 + i)), padding, align_corners};
      const GridTaps along = axis.taps(points.select(2, axes - 1 - i), mode);
      taps = i == 0 ? along : crossed(taps, along, x.shape(2 + i));
    }
    const Tensor flat = x.flatten(2);
    const Tensors shares = unbind(taps.weights.unsqueeze(2));
    Tensor total;
    for (int64_t tap = 0; tap < taps.positions.size(0); ++tap) {
      const Tensor read = gather(flat, 2, taps.positions[tap].unsqueeze(1).expand({-1, x.shape(1), -1}));
      // A weight of 0 would not hide an element that is not finite.
      const Tensor term = where(taps.inside[tap].unsqueeze(1), read, 0) * shares[tap];
      total = total.defined() ? total + term : term;
    }
    return total.reshape(leading_sizes_and(x, 2, grid.shape().from(1).first(axes)));
  });
}

Tensor affine_grid(const Tensor& theta, ShapeRef size, bool align_corners) {
  const int64_t axes = std::ssize(size) - 2;
  check<ValueError>((axes == 2 || axes == 3) && theta.is_floating_point() &&
                        theta.shape() == Shape{size[0], axes, axes + 1} && std::ranges::min(size) > 0,
                    "affine_grid: a {} theta of shape {} does not fit the size {}", theta.dtype(), theta.shape(), size);
  Tensors coordinates;
  for (int64_t i = 0; i < axes; ++i) {
    Shape line(i + 1, 1);
    line[0] = size[size.size() - 1 - i];
    const double end = align_corners && line[0] > 1 ? 1 : 1 - 1 / static_cast<double>(line[0].value());
    coordinates.push_back(linspace(-end, end, line[0], theta.options()).view(line).expand(size.from(2)));
  }
  coordinates.push_back(ones(size.from(2), theta.options()));
  return unflatten(matmul(stack(coordinates, -1).flatten(0, -2), matrix_transpose(theta)), 1, size.from(2));
}

}  // namespace pullback

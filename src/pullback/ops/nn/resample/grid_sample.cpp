#include "pullback/ops/nn/resample/grid_sample.h"

#include <algorithm>
#include <span>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/nn/resample/cubic.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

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

const Op grid_sample_composites[] = {
    composite<grid_sample>("grid_sample", "Tensor input, Tensor grid, str mode, str padding_mode, bool align_corners")
        .layer(),
    composite<affine_grid>("affine_grid", "Tensor theta, int[] size, bool align_corners").layer(),
};

}  // namespace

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

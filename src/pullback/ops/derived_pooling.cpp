#include "pullback/ops/derived_pooling.h"

#include <cmath>

#include "pullback/core/op_builder.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/creation.h"
#include "pullback/ops/ops.h"
#include "pullback/ops/pooling_support.h"
#include "pullback/ops/rounding.h"
#include "pullback/ops/spatial.h"

namespace pullback {
namespace {

using namespace detail;

/// A volume is pooled in two passes: over each plane, and then through the planes.
struct VolumeSetting {
  VolumeSetting(IntList values, int64_t least, std::string_view name) {
    const Ints all = for_each_spatial_axis(values, 3, least, "pool3d", name);
    plane = {all[1], all[2]};
    depth = {all[0], least};
  }
  Ints plane, depth;
};

/// [..., channels * depth, height, width] to [..., channels, depth, height * width].
Tensor stacked_planes(const Tensor& planes, const Tensor& volume) {
  return unflatten(planes, -3, volume.shape().last(4).first(2)).flatten(-2);
}

/// Each of `windows` belongs to one trailing axis, and holds its positions as [..., windows, taps].
ValuesAndIndices maxima_of_windows(const Tensor& input, TensorList windows) {
  const int64_t axes = std::ssize(windows);
  Tensor positions = windows[0];
  Shape size = {positions.shape(-2)};
  for (int64_t i = 1; i < axes; ++i) {
    const Tensor outer = (positions * input.shape(i - axes)).unsqueeze(-2).unsqueeze(-1);
    positions = (outer + windows[i].unsqueeze(-2).unsqueeze(-4)).flatten(-2).flatten(-3, -2);
    size.push_back(windows[i].shape(-2));
  }
  const Tensor flat = input.flatten(-axes);
  positions = positions.expand(leading_sizes_and(flat, flat.dim() - 1, positions.shape().last(2)));
  const Tensor candidates = gather(flat.detach(), -1, positions.flatten(-2)).reshape(positions.shape());
  const Tensor indices = gather(positions, -1, argmax(candidates, -1, true)).squeeze(-1);
  return {unflatten(gather(flat, -1, indices), -1, size), unflatten(indices, -1, size)};
}

const Op derived_pooling_composites[] = {
    composite<max_pool_by_name<max_pool3d_with_indices>>("max_pool3d_with_indices", kMaxPoolSignature).layer(),
    composite<avg_pool_by_name<avg_pool3d>>("avg_pool3d", kAvgPoolSignature).layer(),
    composite<adaptive_avg_pool3d>("adaptive_avg_pool3d", "Tensor input, int[] output_size").layer(),
    composite<adaptive_max_pool>("adaptive_max_pool", "Tensor input, int[] output_size").layer(),
    composite<fractional_max_pool>(
        "fractional_max_pool", "Tensor input, int[] kernel_size, int[] output_size, Tensor samples")
        .layer(),
    composite<max_unpool>("max_unpool", "Tensor input, Tensor indices, int[] output_size").layer(),
    composite<lp_pool>("lp_pool", "Tensor input, float norm_type, int[] kernel_size, int[]? stride, bool ceil_mode")
        .layer(),
};

}  // namespace

ValuesAndIndices max_pool3d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options) {
  check_pooled_axes(input, 3, "max_pool3d");
  const VolumeSetting taps(kernel, 1, "kernel_size"),
      stride(options.stride.empty() ? kernel : IntList(options.stride), 1, "stride"),
      padding(options.padding, 0, "padding"), dilation(options.dilation, 1, "dilation");
  const auto [planes, in_plane] = max_pool2d_with_indices(
      input.flatten(-4, -3), taps.plane, {stride.plane, padding.plane, dilation.plane, options.ceil_mode});
  const auto [values, in_stack] = max_pool2d_with_indices(
      stacked_planes(planes, input), taps.depth, {stride.depth, padding.depth, dilation.depth, options.ceil_mode});
  const Tensor within =
      gather(stacked_planes(in_plane, input).flatten(-2), -1, in_stack.flatten(-2)).reshape(values.shape());
  const Tensor indices = floor_divide(in_stack, values.shape(-1)) * (input.shape(-2) * input.shape(-1)) + within;
  return {unflatten(values, -1, planes.shape().last(2)), unflatten(indices, -1, planes.shape().last(2))};
}

Tensor avg_pool3d(const Tensor& input, IntList kernel, const AvgPoolOptions& options) {
  check_pooled_axes(input, 3, "avg_pool3d");
  const VolumeSetting taps(kernel, 1, "kernel_size"),
      stride(options.stride.empty() ? kernel : IntList(options.stride), 1, "stride"),
      padding(options.padding, 0, "padding");
  const auto pool = [&](const Tensor& x, std::optional<int64_t> divisor) {
    const Tensor planes = avg_pool2d(
        x.flatten(-4, -3), taps.plane,
        {stride.plane, padding.plane, options.ceil_mode, options.count_include_pad, divisor});
    const AvgPoolOptions through{stride.depth, padding.depth, options.ceil_mode, options.count_include_pad,
                                 divisor ? std::optional<int64_t>(1) : std::nullopt};
    return unflatten(avg_pool2d(stacked_planes(planes, x), taps.depth, through), -1, planes.shape().last(2));
  };
  if (input.dtype() != DType::int64)
    return in_full_precision("avg_pool3d", input, [&](const Tensor& x) { return pool(x, options.divisor); });
  // Integers must be divided only once. A window's divisor is the ratio of its sum to its average.
  const Tensor probe =
      ones({}, {DType::float64, input.device()}).expand({1, input.shape(-3), input.shape(-2), input.shape(-1)});
  return trunc_divide(pool(input, 1), round(pool(probe, 1) / pool(probe, options.divisor)).to(DType::int64));
}

Tensor adaptive_avg_pool3d(const Tensor& input, IntList size) {
  check_pooled_axes(input, 3, "adaptive_avg_pool3d");
  const VolumeSetting wanted(size, 0, "output_size");
  return in_full_precision("adaptive_avg_pool3d", input, [&](const Tensor& x) {
    const Tensor planes = stacked_planes(adaptive_avg_pool2d(x.flatten(-4, -3), wanted.plane), x);
    const Shape shape = leading_sizes_and(x, x.dim() - 3, {wanted.depth[0], wanted.plane[0], wanted.plane[1]});
    if (planes.shape(-1) == 0) return planes.reshape(shape);
    return adaptive_avg_pool2d(planes, {wanted.depth[0], planes.size(-1)}).reshape(shape);
  });
}

ValuesAndIndices adaptive_max_pool(const Tensor& input, IntList size) {
  const int64_t axes = std::ssize(size);
  check_pooled_axes(input, axes, "adaptive_max_pool");
  check(std::ranges::min(size) >= 0, "adaptive_max_pool: output_size must not be negative, got {}", ShapeRef(size));
  Tensors windows;
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t length = input.size(i - axes), count = std::max<int64_t>(size[i], 1);
    const Tensor place = positions_for(input, size[i]).unsqueeze(1) * length;
    // A window that is shorter than the longest repeats its last position.
    const int64_t longest = length / count + (length % count == 0 ? 0 : 2);
    windows.push_back(
        minimum(floor_divide(place, count) + positions_for(input, longest), floor_divide(place + (length - 1), count)));
  }
  return maxima_of_windows(input, windows);
}

ValuesAndIndices fractional_max_pool(const Tensor& input, IntList kernel, IntList size, const Tensor& samples) {
  const int64_t axes = std::ssize(kernel);
  check_pooled_axes(input, axes, "fractional_max_pool");
  const bool batched = input.dim() == axes + 2;
  check(size.size() == kernel.size() &&
            samples.shape() == Shape{batched ? input.shape(0) : 1, input.shape(-axes - 1), axes},
        "fractional_max_pool: the output_size {} and samples {} do not fit the input {}", ShapeRef(size),
        samples.shape(), input.shape());
  Tensors windows;
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t room = input.size(i - axes) - std::max<int64_t>(kernel[i], 0);
    check(kernel[i] > 0 && size[i] > 0 && size[i] - 1 <= room,
          "fractional_max_pool: {} windows of {} do not fit shape {}", ShapeRef(size), ShapeRef(kernel), input.shape());
    const double step = static_cast<double>(room) / static_cast<double>(std::max<int64_t>(size[i] - 1, 1));
    // PyTorch orders the samples of an image as (width, height), but those of a volume as its axes.
    const Tensor u = (batched ? samples : samples[0]).detach().narrow(-1, axes == 2 ? 1 - i : i, 1),
                 n = positions_for(input, size[i]);
    const Tensor starts = where(eq(n, size[i] - 1), room, (trunc((n + u) * step) - trunc(u * step)).to(DType::int64));
    windows.push_back(starts.unsqueeze(-1) + positions_for(input, kernel[i]));
  }
  return maxima_of_windows(input, windows);
}

Tensor max_unpool(const Tensor& values, const Tensor& indices, ShapeRef size) {
  const int64_t axes = std::ssize(size);
  check_pooled_axes(values, axes, "max_unpool");
  check(indices.shape() == values.shape() && indices.dtype() == DType::int64,
        "max_unpool: expected int64 indices of shape {}, got {} of {}", values.shape(), indices.dtype(),
        indices.shape());
  const Tensor blank = new_zeros(values, leading_sizes_and(values, values.dim() - axes, size));
  return scatter(blank.flatten(-axes), -1, indices.flatten(-axes), values.flatten(-axes)).reshape(blank.shape());
}

Tensor lp_pool(const Tensor& input, double order, IntList kernel, IntList stride, bool ceil_mode) {
  check_pooled_axes(input, std::ssize(kernel), "lp_pool");
  check<ValueError>(order != 0, "lp_pool: norm_type must not be 0");
  if (std::isinf(order)) {
    const auto maxima =
        std::array{max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices}[kernel.size() - 1];
    const MaxPoolOptions options{.stride = owned(stride), .ceil_mode = ceil_mode};
    return order > 0 ? maxima(abs(input), kernel, options).values : -maxima(-abs(input), kernel, options).values;
  }
  if (is_half(input.dtype()))
    return lp_pool(input.to(DType::float32), order, kernel, stride, ceil_mode).to(input.dtype());
  const auto pool = std::array{avg_pool1d, avg_pool2d, avg_pool3d}[kernel.size() - 1];
  const Tensor sums =
      pool(pow(input, order), kernel, {.stride = owned(stride), .ceil_mode = ceil_mode}) * element_count(kernel);
  return where(eq(sums, 0), 0, pow(where(eq(sums, 0), 1, sums), 1 / order));
}

}  // namespace pullback

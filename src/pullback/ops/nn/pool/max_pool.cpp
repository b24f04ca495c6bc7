#include "pullback/ops/nn/pool/max_pool.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/creation/input_format.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/nn/pool/pool_primitives.h"
#include "pullback/ops/nn/pool/pool_support.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/values_and_indices.h"

namespace pullback {
namespace {

using namespace detail;

ValuesAndIndices pool_maxima(const PoolInput& in, IntList kernel_size, const MaxPoolOptions& options) {
  const Ints kernel = in.setting(kernel_size, 1, "kernel_size"), stride = in.stride(options.stride, kernel_size);
  const Ints padding = in.setting(options.padding, 0, "padding"),
             dilation = in.setting(options.dilation, 1, "dilation");
  const Shape size = in.count_windows(kernel, stride, padding, dilation, options.ceil_mode);
  const Tensor indices = max_pool_indices_op(in.planes.detach(), size, kernel, stride, padding, dilation);
  const detail::TrustedIndices in_range;
  const Tensor values = gather(in.planes.flatten(-3, -2), -2, indices.flatten(-3, -2));
  return {in.restored(values.view(indices.shape())), in.restored(indices)};
}

/// `axes` is the number of pooled axes. An input without a batch axis has no memory format to keep.
ValuesAndIndices in_format_of_batch(const Tensor& input, int64_t axes, const ValuesAndIndices& maxima) {
  if (input.dim() != axes + 2) return maxima;
  return {in_format_of(input, maxima.values), in_format_of(input, maxima.indices)};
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

constexpr std::string_view kMaxPoolSignature =
    "Tensor input, int[] kernel_size, int[]? stride=None, int[]? padding=None, int[]? dilation=None, "
    "bool ceil_mode=False";

template <auto pool>
ValuesAndIndices max_pool_by_name(const Tensor& input, IntList kernel, IntList stride, IntList padding,
                                  IntList dilation, bool ceil_mode) {
  return pool(input, kernel, {owned(stride), owned(padding), owned(dilation), ceil_mode});
}

const Op max_pool_composites[] = {
    composite<max_pool_by_name<max_pool1d_with_indices>>("max_pool1d_with_indices", kMaxPoolSignature).layer(),
    composite<max_pool_by_name<max_pool2d_with_indices>>("max_pool2d_with_indices", kMaxPoolSignature).layer(),
    composite<max_pool_by_name<max_pool3d_with_indices>>("max_pool3d_with_indices", kMaxPoolSignature).layer(),
    composite<adaptive_max_pool>("adaptive_max_pool", "Tensor input, int[] output_size").layer(),
    composite<fractional_max_pool>(
        "fractional_max_pool", "Tensor input, int[] kernel_size, int[] output_size, Tensor samples")
        .layer(),
    composite<max_unpool>("max_unpool", "Tensor input, Tensor indices, int[] output_size").layer(),
};

}  // namespace

ValuesAndIndices max_pool1d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options) {
  return pool_maxima({"max_pool1d", 1, input}, kernel, options);
}

ValuesAndIndices max_pool2d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options) {
  return pool_maxima({"max_pool2d", 2, input}, kernel, options);
}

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
  return in_format_of_batch(
      input, 3, {unflatten(values, -1, planes.shape().last(2)), unflatten(indices, -1, planes.shape().last(2))});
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
  return in_format_of_batch(input, axes, maxima_of_windows(input, windows));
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
  const Tensor filled = scatter(blank.flatten(-axes), -1, indices.flatten(-axes), values.flatten(-axes));
  return in_format_of(values, filled.reshape(blank.shape()));
}

}  // namespace pullback

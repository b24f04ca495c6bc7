#include "pullback/ops/nn/pool/avg_pool.h"

#include <cmath>

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/nn/pool/max_pool.h"
#include "pullback/ops/nn/pool/pool_support.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

Tensor pool_averages(const PoolInput& in, IntList kernel_size, const AvgPoolOptions& options) {
  check(options.divisor != 0, "avg_pool: the divisor must not be 0");
  const Ints kernel = in.setting(kernel_size, 1, "kernel_size"), stride = in.stride(options.stride, kernel_size);
  const Ints padding = in.setting(options.padding, 0, "padding");
  return in.averaged(in.count_windows(kernel, stride, padding, {1, 1}, options.ceil_mode), kernel, stride, padding,
                     options.count_include_pad, options.divisor.value_or(0));
}

constexpr std::string_view kAvgPoolSignature =
    "Tensor input, int[] kernel_size, int[]? stride=None, int[]? padding=None, bool ceil_mode=False, "
    "bool count_include_pad=True, int? divisor_override=None";

template <auto pool>
Tensor avg_pool_by_name(const Tensor& input, IntList kernel, IntList stride, IntList padding, bool ceil_mode,
                        bool counts_padding, std::optional<int64_t> divisor) {
  return pool(input, kernel, {owned(stride), owned(padding), ceil_mode, counts_padding, divisor});
}

const Op avg_pool_composites[] = {
    composite(
        "avg_pool1d",
        "Tensor input, int[] kernel_size, int[]? stride=None, int[]? padding=None, bool ceil_mode=False, "
        "bool count_include_pad=True",
        [](const Tensor& input, IntList kernel, IntList stride, IntList padding, bool ceil_mode, bool counts_padding) {
          return avg_pool1d(input, kernel, {owned(stride), owned(padding), ceil_mode, counts_padding});
        })
        .layer(),
    composite<avg_pool_by_name<avg_pool2d>>("avg_pool2d", kAvgPoolSignature).layer(),
    composite<adaptive_avg_pool1d>("adaptive_avg_pool1d", "Tensor input, int[] output_size").layer(),
    composite<adaptive_avg_pool2d>("adaptive_avg_pool2d", "Tensor input, int[] output_size").layer(),
    composite<avg_pool_by_name<avg_pool3d>>("avg_pool3d", kAvgPoolSignature).layer(),
    composite<adaptive_avg_pool3d>("adaptive_avg_pool3d", "Tensor input, int[] output_size").layer(),
    composite<lp_pool>("lp_pool", "Tensor input, float norm_type, int[] kernel_size, int[]? stride, bool ceil_mode")
        .layer(),
};

}  // namespace

Tensor avg_pool1d(const Tensor& input, IntList kernel, const AvgPoolOptions& options) {
  return pool_averages({"avg_pool1d", 1, input}, kernel, options);
}

Tensor avg_pool2d(const Tensor& input, IntList kernel, const AvgPoolOptions& options) {
  return pool_averages({"avg_pool2d", 2, input}, kernel, options);
}

Tensor adaptive_avg_pool1d(const Tensor& input, IntList size) {
  const PoolInput in("adaptive_avg_pool1d", 1, input);
  check(size.size() == 1, "adaptive_avg_pool1d: output_size must be one number, got {}", ShapeRef(size));
  const int64_t width = in.setting(size, 0, "output_size")[1];
  return width == 1 ? input.mean(-1, true) : in.averaged({1, width});
}

Tensor adaptive_avg_pool2d(const Tensor& input, IntList size) {
  const PoolInput in("adaptive_avg_pool2d", 2, input);
  const Ints both = in.setting(size, 0, "output_size");
  return both[0] == 1 && both[1] == 1 ? input.mean({-2, -1}, true) : in.averaged(IntList(both));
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
